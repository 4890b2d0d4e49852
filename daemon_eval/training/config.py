"""The settings of a training, and their defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.limits import LARGEST_COUNT

Paths = str | Path | Sequence[str | Path]
METHODS = ("distill", "reinforce", "dpo", "risk", "finetune")
WEIGHTS = ("gains", "all")
GROUP_SIZE = 4  # samples that `reinforce` draws for each prompt
MIN_DEFAULT_STEPS = 64  # by default
LEARNING_RATES = {"gains": 1e-2, "lora": 3e-4, "all": 3e-5}  # by the weights that are trained
_MAXIMUMS = {"steps": LARGEST_COUNT, "batch_size": 4096, "lora": 1024, "reuse": 16}


@dataclass(frozen=True)
class Recipe:
    method: str = "risk"
    steps: int = MIN_DEFAULT_STEPS  # batches
    batch_size: int = 16  # texts
    learning_rate: float | None = None
    weights: str | None = None  # "gains" or "all"
    lora: int | None = None  # the rank
    reuse: int = 1  # the updates that `reinforce` makes from each batch
    teacher: Any = None  # the decoder whose candidates are learnt from; by default `daemon`
    judgments: Paths = ()  # for `dpo`, in place of the candidates
    keys: Paths = ()  # the runs that their sheets were made from
    trait: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        if self.weights not in (None, *WEIGHTS):
            raise unknown("choice of weights", str(self.weights), WEIGHTS)
        for name, most in _MAXIMUMS.items():
            value = getattr(self, name)
            is_left_out = name == "lora" and value is None
            if not (is_left_out or (isinstance(value, Integral) and 1 <= int(value) <= most)):
                flag = name.replace("_", "-")
                raise UserError(f"--{flag} is {value!r}. Give a whole number from 1 to {most:,}.")
        if self.batch_size % GROUP_SIZE:
            raise UserError(f"--batch-size is {self.batch_size}. Give a multiple of {GROUP_SIZE}.")
        if not (isinstance(self.rate, Real) and 0 < float(self.rate) < 1):
            raise UserError(f"--learning-rate is {self.rate!r}. Give a number between 0 and 1.")
        misplaced = {
            "--reuse is for --method reinforce": self.reuse > 1 and self.method != "reinforce",
            "--weights does not go with --lora": self.weights and self.lora,
            "--judgments is for --method dpo": self.judgments and self.method != "dpo",
            "--key and --trait go with --judgments": (self.keys or self.trait)
            and not self.judgments,
            "--teacher is for the methods that learn from candidates": self.teacher
            and not self.uses_candidates,
        }
        for rule in filter(misplaced.get, misplaced):
            raise UserError(f"{rule}. Leave it out.")

    def through(self, rows: int) -> "Recipe":
        """With steps enough to meet each of so many prompts or judgments."""
        texts = rows * {"dpo": 2, "risk": GROUP_SIZE, "reinforce": GROUP_SIZE}.get(self.method, 1)
        return replace(self, steps=max(MIN_DEFAULT_STEPS, -(-texts // self.batch_size)))

    @property
    def trained(self) -> str:
        """A few metrics need few weights, which few texts can settle. People's texts need more."""
        return "lora" if self.lora else self.weights or ("gains" if self.has_targets else "all")

    @property
    def rate(self) -> float:
        return LEARNING_RATES[self.trained] if self.learning_rate is None else self.learning_rate

    @property
    def has_targets(self) -> bool:
        return self.method != "finetune" and not self.judgments

    @property
    def uses_candidates(self) -> bool:
        return self.has_targets and self.method != "reinforce"
