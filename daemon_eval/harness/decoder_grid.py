"""A grid is a decoder with lists of option values. Tuning keeps its best setting."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from daemon_eval.api.example import Example
from daemon_eval.api.metric import GroupMetric, SetMetric
from daemon_eval.harness.columns import checks_answers
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.grid_search import Trial, search
from daemon_eval.harness.halving import budget
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.set_scores import score_set
from daemon_eval.harness.system import Fittable, System
from daemon_eval.results.results import Tuning
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import NEARNESS_METRIC, REPLY_METRIC, VERDICT
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec

_LARGEST_GRID = 200


@dataclass
class DecoderGrid(Fittable):
    """Several settings of a decoder, of which the best on the fitting examples gets the row.

    Attributes:
        runs: The decoder at each point of the grid.
        metric: The SPEC of the metric by which one is chosen, or `verdict` for its rule.
        largest: The size of the run's largest grid, from which all get the same budget.
    """

    runs: Sequence[DecoderRun]
    metric: str
    largest: int = 0
    needs_fit = True

    def check(self, context: RunContext) -> None:
        """Raise `UserError` if any point of the grid cannot work in this run."""
        for run in self.runs:
            run.check(context)

    def check_fit(self, examples: Sequence[Example], context: RunContext) -> None:
        name = self.metric
        if name != VERDICT and isinstance(metric := context.metric(name), SetMetric):
            human, documents = [e.as_text() for e in examples], [e.document for e in examples]
            figure = score_set(f"reference: {name}", metric, [human], documents, context).estimate
            if figure.value is None:
                raise _untunable(name, figure.note or "it has no figure")

    def is_tuned_for_answers(self, context: RunContext) -> bool:
        """Tell whether its metric is one that scores the replies to `--answers`."""
        return self.metric != VERDICT and checks_answers(self.metric, context)

    def suite(self, metrics: MetricSuite, context: RunContext) -> MetricSuite:
        """Return the columns that the choice is made by. The first one decides."""
        if self.metric != VERDICT:
            return metrics.only(self.metric, context)
        # The questions of `--answers` are for evaluation, so the fitting replies stand in.
        accuracy = [REPLY_METRIC] * context.request.stop_at_eos
        nearness = [name for name, metric in metrics.shown.items() if metric.role == "nearness"]
        return MetricSuite([*(nearness[:1] or [NEARNESS_METRIC]), *accuracy], context)

    def fit(self, examples: Sequence[Example], metrics: MetricSuite, context: RunContext) -> System:
        """Try the settings on the fitting examples, and return the best."""
        before, suite = context.cache.seconds, self.suite(metrics, context)
        for run in self.runs:
            run.fit(examples, metrics, context)
        trials, texts = list(map(Trial, self.runs)), budget(self.largest, len(examples))
        if not (best := search(trials, examples, suite, texts, context)):
            raise _untunable(self.metric, "it has no figure, or no direction")
        tokens = sum(trial.tokens for trial in trials)
        tokens += sum(run.saved.fit.generated_tokens for run in self.runs if run.saved)
        tuning = Tuning(
            next(iter(suite.shown)),
            {trial.run.name: trial.figure for trial in trials},
            tokens,
            context.cache.seconds - before,
            notes=[trial.note for trial in trials if trial.note],
            prompts={trial.run.name: len(trial.texts) for trial in trials},
            budget=texts,
            by_verdict=self.metric == VERDICT,
        )
        return replace(best.run, name=f"{best.run.name} (tuned)", tuning=tuning)


def _untunable(metric: str, reason: str) -> UserError:
    return UserError(
        f"Cannot tune for {metric} on the fitting split: {reason}. "
        "Raise --fit-size, or choose another metric."
    )


def decoder_systems(
    decoders: Sequence[Any], tune: str | None, context: RunContext
) -> list[DecoderRun | DecoderGrid]:
    """Return a system for each row, in order. `tune` is the metric of grids that name none."""
    found: dict[object, DecoderRun | DecoderGrid] = {}
    for wanted in decoders:
        specs, metric = _expand(wanted, context) if isinstance(wanted, str) else ([wanted], None)
        grid = [DecoderRun.of(spec, context) for spec in specs]
        if len(grid) > 1 and (metric := metric or tune):
            if metric != VERDICT and isinstance(context.metric(metric), GroupMetric):
                raise UserError(
                    f"Cannot tune for {metric}, since tuning draws each prompt only once."
                )
            found[wanted] = DecoderGrid(wanted, grid, metric)
        elif metric:
            raise UserError(
                f"{wanted} has nothing to tune. Give an option a list, as in p=[0.9,1]."
            )
        else:
            for spec, run in zip(specs, grid, strict=True):
                key = spec if isinstance(spec, str) else id(spec)
                found.setdefault(key, run)
    grids = [each for each in found.values() if isinstance(each, DecoderGrid)]
    for each in grids:
        each.largest = max(len(other.runs) for other in grids)
    if tune and not grids:
        raise UserError("--tune needs a decoder with a grid, such as 'nucleus:p=[0.9,0.95,1]'.")
    return list(found.values())


def _expand(wanted: str, context: RunContext) -> tuple[list[str], str | None]:
    """Return a SPEC for each point of the grid, and the metric that its option `tune` names."""
    spec = Spec.parse(wanted)
    declared = {
        option.name: option for option in context.registry.find("decoder", spec.name).options
    }
    options = dict(spec.options)
    tune = str(options.pop("tune")) if "tune" in options and "tune" not in declared else None
    axes: dict[str, Sequence[object]] = {}
    for name, value in options.items():
        # A list is a sweep unless the option itself takes that list.
        if (
            isinstance(value, list)
            and value
            and (name != "label" or name in declared)
            and not (name in declared and declared[name].takes(value))
        ):
            axes[name] = value
    points = list(itertools.islice(itertools.product(*axes.values()), _LARGEST_GRID + 1))
    if len(points) > _LARGEST_GRID:
        raise UserError(
            f"{spec.name} has a grid of over {_LARGEST_GRID} points. List fewer values."
        )
    if not axes and tune is None:
        return [wanted], None
    grid = []
    for point in (dict(zip(axes, values, strict=True)) for values in points):
        if isinstance(options.get("label"), str) and "label" not in declared and point:
            # Each setting keeps a name of its own.
            point["label"] = str(Spec(str(options["label"]), point))
        grid.append(str(Spec(spec.name, options | point)))
    return list(dict.fromkeys(grid)), tune
