"""Grids of decoder options, and choosing from a grid on the fitting split."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from daemon_eval.context import Context
from daemon_eval.errors import UserError
from daemon_eval.example import Example
from daemon_eval.harness.columns import Columns, of_set
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.results import Tuning
from daemon_eval.harness.table import Table
from daemon_eval.harness.unranked import too_short
from daemon_eval.metric import SetMetric
from daemon_eval.spec import Spec

_LARGEST_GRID = 200


@dataclass(frozen=True)
class Entrant:
    """A row of the table: one decoder, or the best of several on the metric `tune`."""

    name: str
    grid: Sequence[Contestant]
    tune: str | None = None

    @property
    def needs_fitting_text(self) -> bool:
        return self.tune is not None or self.grid[0].needs_fit

    def check(self, columns: Columns, context: Context) -> None:
        for contestant in self.grid:
            contestant.check(context)
        if self.tune:
            columns.only(self.tune, context).check(context)

    def check_tunable(self, examples: Sequence[Example], context: Context) -> None:
        """Before any generating: where the human texts are too few, so are the grid's."""
        if self.tune and isinstance(metric := context.metric(self.tune), SetMetric):
            human = [example.as_text() for example in examples]
            documents = [example.document for example in examples]
            figure = of_set(f"reference: {self.tune}", metric, [human], documents, context)
            if figure.value is None:
                raise _untunable(self.tune, figure.note or "it has no figure")

    def prepare(
        self, examples: Sequence[Example], columns: Columns, context: Context
    ) -> tuple[Contestant, Tuning | None]:
        """Fit and tune, on the fitting examples."""
        before = context.work.seconds
        for contestant in self.grid:
            if contestant.needs_fit:
                contestant.fit(examples, context)
        if self.tune is None:
            return self.grid[0], None
        # Fresh draws, or a fitted decoder would be judged on the very candidates of its fit.
        table = Table(columns.only(self.tune, context), examples, context)
        for contestant in self.grid:
            table.add_decoder(contestant, [context.request.seed + 1], perplexity=False)
        figures = {row.name: row.metrics.get(self.tune) for row in table.rows}
        values = {name: figure.value if figure else None for name, figure in figures.items()}
        human, direction = values.pop("reference"), context.metric(self.tune).direction
        known = {name: value for name, value in values.items() if value is not None}
        if not known or (direction == "human" and human is None):
            raise _untunable(self.tune, "it has no figure, or no direction")
        sign = -1 if direction == "higher" else 1
        short, unranked = too_short(table.texts), table.unranked()
        ranked = [name for name in known if (name, self.tune) not in unranked]
        best = min(
            ranked or [name for name in known if name not in short] or known,
            key=lambda n: abs(known[n] - (human or 0)) if direction == "human" else sign * known[n],
        )
        tokens = sum(row.generated_tokens or 0 for row in table.rows)
        tokens += sum(each.saved.fit.generated_tokens for each in self.grid if each.saved)
        winner = next(each for each in self.grid if each.name == best)
        notes = [*dict.fromkeys(unranked.values())]
        tuning = Tuning(self.tune, values, tokens, context.work.seconds - before, notes)
        return replace(winner, name=f"{best} (tuned)"), tuning


def _untunable(metric: str, reason: str) -> UserError:
    return UserError(
        f"Cannot tune for {metric} on the fitting split: {reason}. "
        "Raise --fit-size, or choose another metric."
    )


def entrants(decoders: Sequence[Any], tune: str | None, context: Context) -> list[Entrant]:
    """Each once, in order. `tune` is for the grids that don't name a metric of their own."""
    found: dict[object, Entrant] = {}
    for wanted in decoders:
        specs, metric = _expand(wanted, context) if isinstance(wanted, str) else ([wanted], None)
        grid = [Contestant.enter(spec, context) for spec in specs]
        if len(grid) > 1 and (metric := metric or tune):
            context.metric(metric)
            found[wanted] = Entrant(wanted, grid, metric)
        elif metric:
            raise UserError(
                f"{wanted} has nothing to tune. Give an option a list, as in p=[0.9,1]."
            )
        else:
            for spec, contestant in zip(specs, grid, strict=True):
                key = spec if isinstance(spec, str) else id(spec)
                found.setdefault(key, Entrant(contestant.name, [contestant]))
    if tune and not any(each.tune for each in found.values()):
        raise UserError("--tune needs a decoder with a grid, such as 'nucleus:p=[0.9,0.95,1]'.")
    return list(found.values())


def _expand(wanted: str, context: Context) -> tuple[list[str], str | None]:
    """The SPECs of a grid, and its option `tune`."""
    spec = Spec.parse(wanted)
    own = {option.name: option for option in context.registry.find("decoder", spec.name).options}
    options = dict(spec.options)
    tune = str(options.pop("tune")) if "tune" in options and "tune" not in own else None
    axes: dict[str, Sequence[object]] = {}
    for name, value in options.items():
        # A list is a sweep unless the option itself takes that list.
        if isinstance(value, list) and value and not (name in own and own[name].takes(value)):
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
