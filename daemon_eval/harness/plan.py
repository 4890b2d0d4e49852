"""A plan holds what a command hands to the pipeline: examples, metrics and systems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daemon_eval.api.example import Example
from daemon_eval.api.text import Text
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.system import Fittable
from daemon_eval.results.results import Results
from daemon_eval.runtime.context import RunContext


@dataclass(frozen=True)
class Questions:
    """The questions of `--answers`, and the columns that score the replies to them."""

    examples: Sequence[Example]
    metrics: MetricSuite

    @property
    def documents(self) -> list[str]:
        return [example.document for example in self.examples]


@dataclass(kw_only=True)
class Plan:
    """Everything that one table needs. The function that loads a plan has checked it.

    Attributes:
        context: The run's models, its rules for generating, and its output folder.
        metrics: The table's columns.
        systems: The table's rows, apart from the human one.
        examples: The prompts that every system is scored on.
        references: The human text for each example. It is empty if there is no human row.
        record: The settings as they took effect, which are stored with the results.
        notes: Sentences to print under the table.
        fit_examples: The examples that systems may learn from. None of them is scored.
        fit_size: The number of examples that the systems learnt from, for the human floor.
        seeds: The seeds with which each system generates.
        questions: What every system must also answer, if anything.
    """

    context: RunContext
    metrics: MetricSuite
    systems: Sequence[Fittable]
    examples: Sequence[Example]
    references: Sequence[Text]
    record: Mapping[str, Any]
    notes: list[str] = field(default_factory=list)
    fit_examples: Sequence[Example] = ()
    fit_size: int | None = None
    seeds: Sequence[int] = ()
    questions: Questions | None = None

    def finished_results(self) -> Results | None:
        """Return the results of this very plan, if the output folder holds them already."""
        return None

    def save(self, results: Results) -> None:
        """Store the results in the output folder, if there is one."""
        if self.context.folder:
            results.save(self.context.folder)
