"""The metric contract, in four scopes: a text, a prompt's samples, a row, or other metrics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from statistics import fmean
from typing import Any, ClassVar, Literal

from daemon_eval.api.component import Component
from daemon_eval.api.context import Context
from daemon_eval.api.goal import Goal
from daemon_eval.api.jackknife import Jackknife
from daemon_eval.api.text import Estimate, Text
from daemon_eval.util.errors import UserError, excerpt
from daemon_eval.util.oom_retry import OomRetry

_LARGEST = 1e100  # Its square, summed over any number of texts, is still a float.


class Metric(Component):
    """The base class of metrics, each of which is a column of the table.

    Subclass `TextMetric`, `GroupMetric`, `SetMetric` or `DerivedMetric`, and set any of these
    class attributes.

    Attributes:
        direction: Which row is better: the `"higher"`, the `"lower"`, or by default the one nearer
            to the `"human"` value.
        needs_reference: Whether the metric reads `Text.reference`. If so, it cannot be a
            constraint. The default is False.
        column_heading: The column's title. By default, and whenever the user gives options, it is
            the SPEC as the user wrote it.
        model_setting: Either `"evaluator"` or `"encoder"`, if the flag of that name sets the
            metric's option `model`. A `model` in the SPEC takes precedence. The default is None.
        chart_axis: Either `"x"` or `"y"`, to put the metric on that axis of the report's trade-off
            charts. There is a chart for each pair of an x and a y metric. The default is None.
        role: What the metric is evidence of, if anything. The verdict ranks rows by a
            `"nearness"` to human text, and passes over those that lose on an `"accuracy"`. A
            `"trait"` is a per-text metric that is shown in the profile. The default is None.
        column_unit: The unit of the figures, such as `"%"` or `"words"`. The default is None.
        floor: For a nearness, the figure that other human text gets. The default is None.
    """

    direction: ClassVar[Literal["higher", "lower", "human"]] = "human"
    needs_reference: ClassVar[bool] = False
    column_heading: ClassVar[str | None] = None
    model_setting: ClassVar[Literal["evaluator", "encoder"] | None] = None
    chart_axis: ClassVar[Literal["x", "y"] | None] = None
    role: ClassVar[Literal["nearness", "accuracy", "trait"] | None] = None
    column_unit: ClassVar[str | None] = None
    floor: ClassVar[float | None] = None

    @property
    def has_human_figure(self) -> bool:
        """Whether the human texts have a figure of their own, to compare the rows' with.

        :meta private:
        """
        return not self.needs_reference

    def notes(self, context: Context) -> Sequence[str]:
        """Return what a reader of this column should know. It is printed under the table.

        Args:
            context: The run.
        """
        return ()

    def download_models(self, texts: Sequence[Text], context: Context) -> None:
        """Download, for `run --prepare`, any model that only some texts need.

        Args:
            texts: The run's human texts.
            context: The run.
        """


class MeanMetric(Metric):
    """The base class of `TextMetric` and `GroupMetric`, whose columns show a mean of values.

    Attributes:
        percent: Whether the table shows the mean × 100. The default is False.
    """

    percent: ClassVar[bool] = False

    def display(self, mean: float) -> float:
        """Convert a mean to the table's units. An override must rise with the mean.

        Args:
            mean: A mean of the values that `score` returns.
        """
        return 100 * mean if self.percent else mean

    def _numbers(self, values: list[Any], texts: Sequence[Text]) -> list[float | None]:
        if len(values) != len(texts):
            raise self.fault(f"returned {len(values)} values for {len(texts)} texts.")
        if set(map(type, values)) == {float} and sum(map(abs, values)) < _LARGEST:
            return values
        return [self._number(value, text) for value, text in zip(values, texts, strict=True)]

    def _number(self, value: Any, text: Text) -> float | None:
        if getattr(value, "ndim", None) == 0:  # It is a NumPy or torch scalar.
            value = value.item()
        if value is None:
            return None
        if not (isinstance(value, Real) and math.fabs(value) < _LARGEST):
            raise self.fault(
                f"returned {value!r} for the text {excerpt(text.continuation)}. "
                f"Return a finite number under {_LARGEST:g}, or None for a missing value."
            )
        return float(value)


class TextMetric(MeanMetric, ABC):
    """A metric with a number for each text. A subclass must define `score`.

    Its column shows the mean with an interval, and DAEMON can fit it. It has these class attributes
    besides those of `Metric` and `MeanMetric`.

    Attributes:
        good_end: Whether `best-of-n` prefers a `"higher"` value, as by default, or a `"lower"` one.
            It matters only if `direction` is `"human"`.
        needs_words: Whether a single word would score perfectly, as it does on repetition. DAEMON
            then avoids such texts when it fits the metric. The default is False.
        rewards_noise: Whether a chat model could reach the human value by writing worse replies, as
            it can on entropy. On a chat, the metric is then fitted only if the user names it in
            `--constrain`. The default is False.
        checks_answers: Whether, under `--answers`, the metric scores the replies to those
            questions, each with its answer as `Text.reference`. The default is False.
    """

    good_end: ClassVar[Literal["higher", "lower"]] = "higher"
    needs_words: ClassVar[bool] = False
    rewards_noise: ClassVar[bool] = False
    checks_answers: ClassVar[bool] = False

    @property
    def better_end(self) -> str:
        """Whether a "higher" or a "lower" value makes one text better than another."""
        return self.good_end if self.direction == "human" else self.direction

    @abstractmethod
    def score(self, texts: Sequence[Text], context: Context) -> Sequence[float | None]:
        """Return a finite number for each text, or None for a text that has no value.

        A value must not depend on the other texts in the batch.

        Args:
            texts: A batch of texts. A continuation or a prompt may be empty.
            context: The run.
        """

    def mean_shown_as(self, figure: float) -> float:
        """Return the mean that `display` converts to this figure.

        :meta private:
        """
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
        """Return the range for a fit's raw mean: the goal, or else the mean of the human values.

        :meta private:
        """
        if goal:
            return (
                -math.inf if goal.at_least is None else self.mean_shown_as(goal.at_least),
                math.inf if goal.at_most is None else self.mean_shown_as(goal.at_most),
            )
        if not (present := list(filter(math.isfinite, human))):
            raise self.fault("has no value for any human text. Leave it out of --constrain.")
        return (fmean(present),) * 2

    def valueless(self, example: Text) -> UserError:
        """Return the error for a fit in which none of the model's texts has a value.

        :meta private:
        """
        return self.fault(
            f"has no value for any of the model's texts, such as {excerpt(example.continuation)}. "
            "Leave it out of --constrain."
        )

    def checked_scores(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        """Call `score` safely, as a plugin that uses another metric should.

        It retries in smaller batches if memory runs out, checks the values, and traces any
        exception to the text that causes it.

        Args:
            texts: The texts to score.
            context: The run.
        """
        if not texts:
            return []
        values: list[Any] = []
        try:
            for attempt in context.shared((OomRetry, id(self)), OomRetry).attempts(len(texts)):
                with attempt:
                    values.extend(self.score(texts[attempt.start : attempt.stop], context))
        except UserError:
            raise
        except Exception, SystemExit:
            for text in texts:
                with self.blamed(f"on the text {excerpt(text.continuation)}"):
                    self.score([text], context)
            with self.blamed(f"on a batch of {len(texts)} texts, though on none of them alone"):
                raise
        return self._numbers(values, texts)


class GroupMetric(MeanMetric, ABC):
    """A metric with a number for each prompt's samples, such as how alike they are.

    A subclass must define `score`. A run needs `--seeds 2` or more for it, and the human row has no
    figure. Its column shows the mean over prompts, with an interval and paired tests.
    """

    @property
    def has_human_figure(self) -> bool:
        """Whether the human texts have a figure. They are one for each prompt, so they have none.

        :meta private:
        """
        return False

    @abstractmethod
    def score(self, groups: Sequence[Sequence[Text]], context: Context) -> Sequence[float | None]:
        """Return a finite number for each group, or None for a group that has no value.

        A value must not depend on the other groups in the batch.

        Args:
            groups: For each prompt of a batch, its text under each seed. There are at least two.
                A decoder that is not random gives the same text for every seed.
            context: The run.
        """

    def checked_scores(
        self, groups: Sequence[Sequence[Text]], context: Context
    ) -> list[float | None]:
        """Call `score`, check its values, and trace any fault to the plugin.

        :meta private:
        """
        firsts = [group[0] for group in groups]
        with self.blamed(f"on the batch that starts with {excerpt(firsts[0].continuation)}"):
            return self._numbers(list(self.score(groups, context)), firsts)


SetFigure = Estimate | Jackknife | Mapping[str, Jackknife] | float | None


class SetMetric(Metric, ABC):
    """A metric with one figure for a whole row of texts, such as MAUVE. It must define `score`.

    With no value for each text, it can be a column but not a constraint.

    Attributes:
        bounds: The least and the greatest figure that there can be. The interval of a `Jackknife`
            is kept between them. By default there are none.
    """

    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    @abstractmethod
    def score(self, texts: Sequence[Text], context: Context) -> SetFigure:
        """Return the figure in the table's units, or None if the set has none.

        To get an interval and paired tests, return a `Jackknife`. To measure in several ways,
        return one for each, by name: the column then shows their mean, and a row beats another
        only if it does so in every one. To give an interval of your own, return an `Estimate`.

        Args:
            texts: All of a row's texts for one seed. Those that share a `document` are correlated.
            context: The run.
        """

    def checked_score(
        self, texts: Sequence[Text], context: Context
    ) -> Estimate | dict[str, Jackknife]:
        """Call `score`, check its figure, and trace any fault to the plugin.

        :meta private:
        """
        with self.blamed(f"on the set that starts with {excerpt(texts[0].continuation)}"):
            found = self.score(texts, context)
            if found is None:
                return Estimate(None, note="the metric gave none")
            checked: Estimate | dict[str, Jackknife]
            if isinstance(found, Jackknife | Mapping):
                checked = {"": found} if isinstance(found, Jackknife) else dict(found)
                figures = [
                    x for each in checked.values() for x in (each.value, *each.without.values())
                ]
            else:
                checked = found if isinstance(found, Estimate) else Estimate(float(found))
                figures = [x or 0 for name, x in vars(checked).items() if name != "note"]
            if not (figures and all(abs(figure) < _LARGEST for figure in figures)):
                raise self.fault(
                    f"returned {found!r:.200}. Return a finite number under {_LARGEST:g}, or None."
                )
        return checked


class Guard(SetMetric, ABC):
    """A set metric that keeps a row out of the verdict, if its texts are flawed.

    It scores the human texts too, and `score` must return a `Jackknife`. A row is flawed if its
    figure is past `limit`, and significantly worse than the human one. A subclass must set
    `direction` to `"higher"` or `"lower"`.

    Attributes:
        flaw: What the verdict says of such a row, after its name, such as "is off the prompt".
    """

    flaw: ClassVar[str]

    @abstractmethod
    def limit(self, human: float) -> float:
        """Return the worst figure that a row may have.

        Args:
            human: The figure of the human texts.
        """


class DerivedMetric(Metric, ABC):
    """A distance between a row and the reference row over other metrics, such as Δref.

    A subclass must define `parts` and `combine`. The run works out its interval, and its human
    floor. Its `direction` is `"lower"`.
    """

    direction = "lower"
    needs_reference = True

    @property
    @abstractmethod
    def parts(self) -> Sequence[str]:
        """The SPECs of its per-text metrics. A bare name means the run's column of that name."""

    @abstractmethod
    def combine(self, gaps: Sequence[float]) -> float:
        """Return the distance. It must rise with each gap.

        Args:
            gaps: For each part, the absolute difference between the row's figure and the reference
                row's, in the table's units.
        """

    def checked_combine(self, gaps: Sequence[float]) -> float:
        """Call `combine`, and trace any fault to the plugin.

        :meta private:
        """
        with self.blamed("to combine gaps"):
            if not abs(distance := float(self.combine(gaps))) < _LARGEST:
                raise self.fault(f"returned {distance!r} for the gaps {list(gaps)}.")
        return distance


def loss_of(metric: Metric, figure: Any, human: Any) -> Any:
    """Convert a row's figure, or an array of them, so that lower is better.

    `human` is the reference row's figure, if there is one.
    """
    if metric.direction == "human" and human is not None:
        return abs(figure - human)
    return -figure if metric.direction == "higher" else figure
