"""A grid is a decoder with lists of option values. Tuning keeps its best setting."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from daemon_eval.api.example import Example
from daemon_eval.api.metric import SetMetric, loss_of
from daemon_eval.api.text import Estimate
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.set_scores import score_set
from daemon_eval.harness.system import Fittable, System
from daemon_eval.harness.table_builder import TableBuilder
from daemon_eval.harness.unranked import too_short
from daemon_eval.results.results import Tuning
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec

_LARGEST_GRID = 200


@dataclass
class DecoderGrid(Fittable):
    """Several settings of a decoder, of which the best on the fitting examples gets the row.

    Attributes:
        runs: The decoder at each point of the grid.
        metric: The SPEC of the metric by which one is chosen.
    """

    runs: Sequence[DecoderRun]
    metric: str
    needs_fit = True

    def check(self, context: RunContext) -> None:
        """Raise `UserError` if any point of the grid cannot work in this run."""
        for run in self.runs:
            run.check(context)

    def check_fit(self, examples: Sequence[Example], context: RunContext) -> None:
        if isinstance(metric := context.metric(self.metric), SetMetric):
            human, documents = [e.as_text() for e in examples], [e.document for e in examples]
            title = f"reference: {self.metric}"
            figure = score_set(title, metric, [human], documents, context).estimate
            if figure.value is None:
                raise _untunable(self.metric, figure.note or "it has no figure")

    def fit(self, examples: Sequence[Example], metrics: MetricSuite, context: RunContext) -> System:
        """Try every setting on the fitting examples, and return the best."""
        before = context.cache.seconds
        for run in self.runs:
            run.fit(examples, metrics, context)
        references = [example.as_text() for example in examples]
        table = TableBuilder(metrics.only(self.metric, context), examples, context, references)
        # The seed is new, or a fitted decoder would be judged on the very candidates of its fit.
        seeds = [context.request.seed + 1]
        for run in self.runs:
            trial = replace(run, with_perplexity=False)
            table.score(run.name, trial.generate(examples, context, seeds))

        values = {r.name: r.metrics.get(self.metric, Estimate(None)).value for r in table.rows}
        human, metric = values.pop("reference"), context.metric(self.metric)
        measured = [run for run in self.runs if values[run.name] is not None]
        if not measured or (metric.direction == "human" and human is None):
            raise _untunable(self.metric, "it has no figure, or no direction")
        # A setting that is not ranked wins only if none is, and one with short texts comes last.
        unranked, short = table.unranked(), too_short(table.texts)
        best = min(
            measured,
            key=lambda run: (
                run.name in short,
                (run.name, self.metric) in unranked,
                loss_of(metric, values[run.name], human),
            ),
        )

        tokens = sum(row.generated_tokens or 0 for row in table.rows)
        tokens += sum(run.saved.fit.generated_tokens for run in self.runs if run.saved)
        seconds, notes = context.cache.seconds - before, [*dict.fromkeys(unranked.values())]
        tuning = Tuning(self.metric, values, tokens, seconds, notes)
        return replace(best, name=f"{best.name} (tuned)", tuning=tuning)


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
            context.metric(metric)
            found[wanted] = DecoderGrid(wanted, grid, metric)
        elif metric:
            raise UserError(
                f"{wanted} has nothing to tune. Give an option a list, as in p=[0.9,1]."
            )
        else:
            for spec, run in zip(specs, grid, strict=True):
                key = spec if isinstance(spec, str) else id(spec)
                found.setdefault(key, run)
    if tune and not any(isinstance(each, DecoderGrid) for each in found.values()):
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
    grid = (Spec(spec.name, options | dict(zip(axes, point, strict=True))) for point in points)
    return list(dict.fromkeys(map(str, grid))), tune
