"""The settings of a training, and their defaults."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from daemon_eval.errors import UserError, unknown
from daemon_eval.limits import LARGEST_COUNT

METHODS = ("distill", "reinforce", "dpo", "risk", "finetune")
GROUP = 4  # samples that `reinforce` draws for each prompt
_LEARNING_RATE, _LORA_LEARNING_RATE = 3e-5, 3e-4
_MOST = {"steps": LARGEST_COUNT, "batch_size": 4096, "lora": 1024, "reuse": 16}


@dataclass(frozen=True)
class Recipe:
    method: str = "risk"
    steps: int = 64  # batches
    batch_size: int = 16  # texts
    learning_rate: float | None = None
    lora: int | None = None  # the rank
    reuse: int = 1  # the updates that `reinforce` makes from each batch
    teacher: Any = None  # the decoder whose candidates are learnt from; by default `daemon`
    judgments: Sequence[str | Path] = ()  # for `dpo`, in place of the candidates
    keys: Sequence[str | Path] = ()  # the runs that their sheets were made from
    trait: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        for name, most in _MOST.items():
            value = getattr(self, name)
            is_left_out = name == "lora" and value is None
            if not (is_left_out or (isinstance(value, Integral) and 1 <= int(value) <= most)):
                flag = name.replace("_", "-")
                raise UserError(f"--{flag} is {value!r}. Give a whole number from 1 to {most:,}.")
        if self.batch_size % GROUP:
            raise UserError(f"--batch-size is {self.batch_size}. Give a multiple of {GROUP}.")
        if not (isinstance(self.rate, Real) and 0 < float(self.rate) < 1):
            raise UserError(f"--learning-rate is {self.rate!r}. Give a number between 0 and 1.")
        misplaced = {
            "--reuse is for --method reinforce": self.reuse > 1 and self.method != "reinforce",
            "--judgments is for --method dpo": self.judgments and self.method != "dpo",
            "--key and --trait go with --judgments": (self.keys or self.trait)
            and not self.judgments,
            "--teacher is for the methods that learn from candidates": self.teacher
            and not self.uses_candidates,
        }
        for rule in filter(misplaced.get, misplaced):
            raise UserError(f"{rule}. Leave it out, or change the method.")

    @property
    def rate(self) -> float:
        usual = _LORA_LEARNING_RATE if self.lora else _LEARNING_RATE
        return usual if self.learning_rate is None else self.learning_rate

    @property
    def has_targets(self) -> bool:
        return self.method != "finetune" and not self.judgments

    @property
    def uses_candidates(self) -> bool:
        return self.has_targets and self.method != "reinforce"
