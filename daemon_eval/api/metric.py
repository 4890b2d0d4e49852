"""The metric contract, in three scopes: a text, a set of texts, or other metrics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Real
from statistics import fmean
from typing import Any, ClassVar, Literal

from daemon_eval.api.component import Component
from daemon_eval.api.context import Context
from daemon_eval.api.goal import Goal
from daemon_eval.api.text import Estimate, Text
from daemon_eval.util.errors import UserError, excerpt
from daemon_eval.util.oom_retry import OomRetry

_LARGEST = 1e100  # Its square, summed over any number of texts, is still a float.


class Metric(Component):
    direction: ClassVar[Literal["higher", "lower", "human"]] = "human"
    needs_reference: ClassVar[bool] = False
    heading: ClassVar[str | None] = None
    model_setting: ClassVar[Literal["evaluator", "encoder"] | None] = None
    axis: ClassVar[Literal["x", "y"] | None] = None

    def loss(self, figure: Any, human: Any) -> Any:
        """Turn a figure, or an array of them, so that lower is better.

        Args:
            figure: The figure of a row, in table units.
            human: The figure of the reference row, or None if there is none.
        """
        if self.direction == "human" and human is not None:
            return abs(figure - human)
        return -figure if self.direction == "higher" else figure

    def notes(self, context: Context) -> Sequence[str]:
        """What a reader of its column should know. It is printed under the table."""
        return ()

    def prepare(self, texts: Sequence[Text], context: Context) -> None:
        """Download the models that only some texts need, before a run with no network."""


class TextMetric(Metric, ABC):
    """A number for each text. It is a column with an interval, and DAEMON can fit it."""

    percent: ClassVar[bool] = False
    good_end: ClassVar[Literal["higher", "lower"]] = "higher"  # where one text must be the best
    needs_words: ClassVar[bool] = False  # a single word scores perfectly, so DAEMON avoids one
    rewards_noise: ClassVar[bool] = False

    @property
    def better_end(self) -> str:
        """Whether a "higher" or a "lower" value makes one text better than another."""
        return self.good_end if self.direction == "human" else self.direction

    @abstractmethod
    def score(self, texts: Sequence[Text], context: Context) -> Sequence[float | None]:
        """A value for each text, or None where it has none."""

    def display(self, mean: float) -> float:
        """The mean in table units. It must rise with the mean."""
        return 100 * mean if self.percent else mean

    def mean_shown_as(self, figure: float) -> float:
        """The inverse of `display`."""
        from scipy.optimize import brentq

        def excess(mean: float) -> float:
            return self.display(mean) - figure

        for reach in (2.0**power for power in range(64)):
            # `display` may be defined for positive means only, or overflow.
            for low in (0, 1 / reach, -reach):
                with suppress(ArithmeticError, ValueError, TypeError):
                    if excess(low) <= 0 < excess(reach):
                        return float(brentq(excess, low, reach, xtol=1e-15))
        raise UserError(f"{self.identity.label} can never be {figure:g}. Choose another goal.")

    def wanted_range(self, goal: Goal | None, human: Iterable[float] = ()) -> tuple[float, float]:
        """Where the raw mean should lie: within the goal, or else at that of the human values."""
        if goal:
            return (
                -math.inf if goal.at_least is None else self.mean_shown_as(goal.at_least),
                math.inf if goal.at_most is None else self.mean_shown_as(goal.at_most),
            )
        if not (present := list(filter(math.isfinite, human))):
            raise self.fault("has no value for any human text. Leave it out of --constrain.")
        return (fmean(present),) * 2

    def valueless(self, example: Text) -> UserError:
        return self.fault(
            f"has no value for any of the model's texts, such as {excerpt(example.continuation)}. "
            "Leave it out of --constrain."
        )

    def checked_scores(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        """`score`, with any fault traced to the text that causes it."""
        if not texts:
            return []
        values: list[Any] = []
        try:
            for attempt in context.shared((OomRetry, id(self)), OomRetry).attempts(len(texts)):
                with attempt:
                    values.extend(self.score(texts[attempt.start : attempt.stop], context))
        except UserError:
            raise
        except (Exception, SystemExit):
            for text in texts:
                with self.blamed(f"on the text {excerpt(text.continuation)}"):
                    self.score([text], context)
            with self.blamed(f"on a batch of {len(texts)} texts, though on none of them alone"):
                raise
        if len(values) != len(texts):
            raise self.fault(f"returned {len(values)} values for {len(texts)} texts.")
        if set(map(type, values)) == {float} and sum(map(abs, values)) < _LARGEST:
            return values
        return [self._number(value, text) for value, text in zip(values, texts, strict=True)]

    def _number(self, value: Any, text: Text) -> float | None:
        if getattr(value, "ndim", None) == 0:  # a NumPy or torch scalar
            value = value.item()
        if value is None:
            return None
        if not (isinstance(value, Real) and math.fabs(value) < _LARGEST):
            raise self.fault(
                f"returned {value!r} for the text {excerpt(text.continuation)}. "
                f"Return a finite number under {_LARGEST:g}, or None for a missing value."
            )
        return float(value)


class SetMetric(Metric, ABC):
    """One figure for a whole set of texts, such as MAUVE."""

    @abstractmethod
    def score(self, texts: Sequence[Text], context: Context) -> Estimate | float | None:
        """Return the figure, or None where the set has none."""

    def checked_score(self, texts: Sequence[Text], context: Context) -> Estimate:
        with self.blamed(f"on the set that starts with {excerpt(texts[0].continuation)}"):
            found = self.score(texts, context)
            if found is None:
                return Estimate(None, note="the metric gave none")
            estimate = found if isinstance(found, Estimate) else Estimate(float(found))
            figures = (x for name, x in vars(estimate).items() if name != "note")
            if not all(abs(figure or 0) < _LARGEST for figure in figures):
                raise self.fault(
                    f"returned {found!r}. Return a finite number under {_LARGEST:g}, or None."
                )
        return estimate


class DerivedMetric(Metric, ABC):
    """A distance from the reference row over other metrics, such as Δref."""

    direction = "lower"
    needs_reference = True

    @property
    @abstractmethod
    def parts(self) -> Sequence[str]:
        """Specs of per-text metrics. A bare name stands for the run's column of that name."""

    @abstractmethod
    def combine(self, gaps: Sequence[float]) -> float:
        """The distance, given each part's absolute gap in table units. It must rise with each."""

    def checked_combine(self, gaps: Sequence[float]) -> float:
        """Call `combine`, and trace any fault to the plugin."""
        with self.blamed("to combine gaps"):
            if not abs(distance := float(self.combine(gaps))) < _LARGEST:
                raise self.fault(f"returned {distance!r} for the gaps {list(gaps)}.")
        return distance
