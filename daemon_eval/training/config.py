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
GROUP_SIZE = 4  # `reinforce` draws this many samples for each prompt.
MIN_DEFAULT_STEPS = 64
LEARNING_RATES = {"gains": 1e-2, "lora": 3e-4, "all": 3e-5}
_MAXIMUMS = {"steps": LARGEST_COUNT, "batch_size": 4096, "lora": 1024, "reuse": 16}


@dataclass(frozen=True)
class TrainingConfig:
    """The arguments of `tune` that concern training, checked. `tune` describes each of them."""

    method: str = "risk"
    steps: int = MIN_DEFAULT_STEPS
    batch_size: int = 16
    learning_rate: float | None = None
    weights: str | None = None
    lora: int | None = None
    reuse: int = 1
    teacher: Any = None
    judgments: Paths = ()
    keys: Paths = ()
    trait: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        if self.weights not in (None, *WEIGHTS):
            raise unknown("choice of weights", str(self.weights), WEIGHTS)
        for name, maximum in _MAXIMUMS.items():
            value = getattr(self, name)
            is_left_out = name == "lora" and value is None
            if not (is_left_out or (isinstance(value, Integral) and 1 <= int(value) <= maximum)):
                flag = name.replace("_", "-")
                raise UserError(
                    f"--{flag} is {value!r}. Give a whole number from 1 to {maximum:,}."
                )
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

    def with_steps_for(self, rows: int) -> TrainingConfig:
        """Return a copy with enough steps for one pass over so many prompts or judgments."""
        texts = rows * {"dpo": 2, "risk": GROUP_SIZE, "reinforce": GROUP_SIZE}.get(self.method, 1)
        return replace(self, steps=max(MIN_DEFAULT_STEPS, -(-texts // self.batch_size)))

    @property
    def trained(self) -> str:
        """The weights that are trained. Targets need few of them, and people's texts need more."""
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
