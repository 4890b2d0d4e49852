"""A system gives the table one row. It is a decoder, or texts that were made elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from daemon_eval.api.example import Example
from daemon_eval.api.text import Text
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.runtime.context import RunContext

# There is a text for each example, under each seed. The seed is None if it is not known.
BySeed = Mapping[int | None, Sequence[Text]]


@dataclass(frozen=True)
class Generations:
    """A system's texts, and what else its row shows.

    Attributes:
        by_seed: The texts.
        row_fields: Values for the fields of `Row` that no metric gives, such as the cost.
        spec: The decoder with every option spelled out, if one wrote the texts just now.
        unfinished: The number of texts that are empty because their reasoning never ended.
        copies: The number of seeds that each text stands for, if the system is not random.
        stopped: Whether each text is known to have run into the limit, whatever its length.
    """

    by_seed: BySeed
    row_fields: Mapping[str, Any] = field(default_factory=dict)
    spec: str | None = None
    unfinished: int = 0
    copies: int = 1
    stopped: Sequence[bool] = ()


@dataclass
class Fittable(ABC):
    """Something that is fitted to give a system. It is a system itself, or a grid of them."""

    name: str
    may_fail: ClassVar[bool] = True  # Its error then costs its own row, and not the whole table.

    def check_fit(self, examples: Sequence[Example], context: RunContext) -> None:  # noqa: B027
        """Raise `UserError` if the fitting examples are too few. Nothing is generated yet."""

    @abstractmethod
    def fit(self, examples: Sequence[Example], metrics: MetricSuite, context: RunContext) -> System:
        """Learn from the fitting examples, and return the system that is ready to generate."""


class System(Fittable):
    """The source of one row's texts. By default it has nothing to learn."""

    def fit(self, examples: Sequence[Example], metrics: MetricSuite, context: RunContext) -> System:
        return self

    @abstractmethod
    def generate(
        self, examples: Sequence[Example], context: RunContext, seeds: Sequence[int]
    ) -> Generations:
        """Return a text for each example and seed."""

    @abstractmethod
    def answer(
        self, questions: Sequence[Example], context: RunContext, seeds: Sequence[int]
    ) -> BySeed:
        """Return a reply to each question under each seed."""


@dataclass
class GivenTexts(System):
    """Texts that exist already, from a file or from a finished run."""

    generations: Generations
    replies: BySeed = field(default_factory=dict)
    may_fail = False

    def generate(
        self, examples: Sequence[Example], context: RunContext, seeds: Sequence[int]
    ) -> Generations:
        return self.generations

    def answer(
        self, questions: Sequence[Example], context: RunContext, seeds: Sequence[int]
    ) -> BySeed:
        return self.replies
