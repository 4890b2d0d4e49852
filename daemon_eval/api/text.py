"""What a metric reads, and the figure that it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daemon_eval.api.request import Continuation, Likelihood, Prompt


@dataclass(frozen=True)
class Text:
    """A continuation with its prompt, as a metric gets it. It may be a model's or a person's.

    Attributes:
        prompt: The prompt, before any chat template is applied. It may be a `Conversation`.
        continuation: The text to score, with its leading space, cut to the run's limit.
        reference: The human continuation of the prompt, or None where it is missing or withheld. A
            metric that reads it must set `Metric.needs_reference`.
        columns: The other fields of the corpus's row.
        token_ids: The continuation's ids in the generating model, if they were kept.
        logprob: The log-probability of those ids under that model, if it was kept.
        uncut: The continuation as it was given to the command `score`, if that cut it or put a
            space before it.
        uncut_reference: The same for the reference.
        document: For a `SetMetric`, a name that correlated texts share.
        failed: Whether the system gave no text here. Such a text is never given to a metric.
    """

    prompt: str
    continuation: str
    reference: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    token_ids: Sequence[int] | None = None
    logprob: float | None = None
    uncut: str | None = None
    uncut_reference: str | None = None
    document: str = ""
    failed: bool = False

    @classmethod
    def drawn(cls, prompt: Prompt, drawn: Continuation, reference: str | None = None) -> Text:
        """Make the text for a generated continuation.

        Args:
            prompt: The prompt that was continued.
            drawn: The continuation.
            reference: The human continuation, if the metric may see it.
        """
        return cls(
            prompt.text, drawn.text, reference, prompt.columns, drawn.token_ids, drawn.logprob
        )

    @classmethod
    def all_drawn(
        cls, prompts: Sequence[Prompt], groups: Sequence[Sequence[Continuation]]
    ) -> list[Text]:
        """Make one flat list of texts, without references, from the result of `Context.sample`.

        Args:
            prompts: The prompts that were continued.
            groups: Each prompt's continuations.
        """
        return [cls.drawn(p, each) for p, g in zip(prompts, groups, strict=True) for each in g]

    @classmethod
    def scored(cls, prompt: Prompt, text: str, likelihood: Likelihood) -> Text:
        """Make the text for a continuation that a backend has scored, so that it is read once.

        Args:
            prompt: The prompt before it.
            text: The continuation.
            likelihood: What `Backend.score` returned for it.
        """
        return cls.drawn(prompt, Continuation(text, likelihood.token_ids, likelihood.logprob))


@dataclass(frozen=True)
class Estimate:
    """A figure with its uncertainty, in the table's units. It is one cell of the table.

    Attributes:
        value: The figure, or None if there is none.
        low: The lower end of its 95% interval.
        high: The upper end of that interval.
        standard_error: The figure's standard error.
        missing: The number of texts that had no value.
        spread: A standard deviation. If there is no standard error, it is that over seeds, and the
            table shows it after ±.
        note: The reason that there is no value.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None
    missing: int = 0
    spread: float | None = None
    note: str | None = None
