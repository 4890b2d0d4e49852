"""What a metric reads, and the figure that it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daemon_eval.api.request import Continuation, Likelihood, Prompt


@dataclass(frozen=True)
class Text:
    """What a metric sees."""

    prompt: str
    continuation: str
    reference: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    # From the generating model, where it kept them.
    token_ids: Sequence[int] | None = None
    logprob: float | None = None
    # Where `score` cut them, or put a space before them: the two as they were given.
    uncut: str | None = None
    uncut_reference: str | None = None
    document: str = ""  # for a set metric: texts that share this are correlated
    failed: bool = False  # the system gave no text here, and no metric is asked about it

    @classmethod
    def drawn(cls, prompt: Prompt, drawn: Continuation, reference: str | None = None) -> "Text":
        return cls(
            prompt.text, drawn.text, reference, prompt.columns, drawn.token_ids, drawn.logprob
        )

    @classmethod
    def all_drawn(
        cls, prompts: Sequence[Prompt], groups: Sequence[Sequence[Continuation]]
    ) -> list["Text"]:
        return [cls.drawn(p, each) for p, g in zip(prompts, groups, strict=True) for each in g]

    @classmethod
    def scored(cls, prompt: Prompt, text: str, likelihood: Likelihood) -> "Text":
        return cls.drawn(prompt, Continuation(text, likelihood.token_ids, likelihood.logprob))


@dataclass(frozen=True)
class Estimate:
    """A figure in table units. With no value, `note` says why."""

    value: float | None
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None
    missing: int = 0  # texts that had no value
    spread: float | None = None  # a standard deviation; with no standard error, that over seeds
    note: str | None = None
