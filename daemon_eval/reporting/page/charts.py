"""The charts' columns and numbers are chosen here. The page's scripts draw them with plotly."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from daemon_eval.api.text import Estimate
from daemon_eval.reporting.page.figures import of_column, plotted
from daemon_eval.reporting.page.labels import ColumnLabel
from daemon_eval.results.results import Results

_PERCENTILES = [0, 5, 25, 50, 75, 95, 100]
_COST = ColumnLabel(
    key="cost",
    heading="cost",
    unit="tokens per text",
    description="The tokens that were generated for each text, with any discarded candidates.",
    direction="lower",
    better="lower is better",
    is_shown=False,
)


@dataclass(frozen=True)
class Axis:
    """A column, each row's figure in it, and where human text stands, if that is known."""

    column: ColumnLabel
    figures: list[dict[str, Any] | None]
    human: dict[str, Any] | None = None
    from_zero: bool = False


@dataclass(frozen=True)
class Chart:
    """A chart with a point for each row. Without `y`, the rows are drawn under one another."""

    title: str
    x: Axis
    y: Axis | None = None


def lead(results: Results, axes: Mapping[str, Axis]) -> Chart | None:
    """Chart nearness to human text against accuracy, or else against a trade-off's y axis."""
    described = results.columns
    tested = {test.metric for test in results.comparisons}
    asked = {key for reply in results.answers for key in reply["shown"]}
    fitted = {key for row in results.rows for key in row.fitted}
    # These are the verdict's preferences, so that the chart shows the columns that decided.
    keys = sorted(axes, key=lambda key: (key in fitted, key not in tested, key not in asked))
    xs = [key for key in keys if described[key].get("role") == "nearness"]
    xs += [key for key in keys if _is_distance(results, key)]
    ys = [key for key in keys if described[key].get("role") == "accuracy"]
    ys += [key for key in keys if described[key].get("axis") == "y"]
    for x, y in product(xs, ys):
        title = f"Nearness to human text against {axes[y].column.heading}"
        if _has_points(chart := Chart(title, axes[x], axes[y])):
            return chart
    return Chart("Nearness to human text", axes[xs[0]]) if xs else None


def trade_offs(results: Results, axes: Mapping[str, Axis]) -> list[Chart]:
    """Chart each pair of metrics that ask for an x and a y axis, and each distance against cost."""
    xs, ys = ([axes[k] for k in axes if results.columns[k].get("axis") == side] for side in "xy")
    costs = [row.generated_tokens and row.generated_tokens / row.texts for row in results.rows]
    cost = Axis(
        _COST, [plotted(Estimate(each)) if each else None for each in costs], from_zero=True
    )
    pairs = [*product(xs, ys), *((cost, axes[key]) for key in axes if _is_distance(results, key))]
    charts = (Chart(f"{y.column.heading} against {x.column.heading}", x, y) for x, y in pairs)
    return list(filter(_has_points, charts))


def _is_distance(results: Results, key: str) -> bool:
    return key in results.floors or "parts" in results.columns[key]


def _has_points(chart: Chart) -> bool:
    return chart.y is not None and any(map(all, zip(chart.x.figures, chart.y.figures, strict=True)))


def column_axes(results: Results, columns: Sequence[ColumnLabel]) -> dict[str, Axis]:
    """Return an axis for each column in which a system has a figure. Human text is its line."""
    axes = {}
    for column in columns:
        figures = of_column(results, column.key)
        if results.rows[0].name == "reference":
            figures[0] = None
        if any(figures):
            axes[column.key] = Axis(column, figures, _human_line(results, column.key))
    return axes


def _human_line(results: Results, key: str) -> dict[str, Any] | None:
    """Return where human text stands in a column, and any band around that."""
    if floor := results.floors.get(key):
        return {"name": "human floor", "value": floor.mean, "low": 0, "high": floor.p95}
    if "floor" in results.columns[key]:
        return {"name": "human text", "value": float(results.columns[key]["floor"])}
    figure = of_column(results, key)[0] if results.rows[0].name == "reference" else None
    return figure and {"name": "human text", **figure}


def sweeps(names: Sequence[str]) -> list[list[int]]:
    """Group the rows whose names differ in one option's value, with each row in one group."""
    groups = defaultdict[tuple[str, str], list[int]](list)
    for at, name in enumerate(names):
        for value in re.finditer(r"(?<==)-?[\d.]+(?=,|$)", name):
            groups[name[: value.start()], name[value.end() :]].append(at)
    found, taken = [], set[int]()
    for group in sorted(groups.values(), key=len, reverse=True):
        if len(group) > 1 and taken.isdisjoint(group):
            found.append(group)
            taken.update(group)
    return found


def quantiles(
    results: Results, columns: Sequence[ColumnLabel]
) -> list[list[list[float] | None] | None]:
    """Return, for each column and row, the percentiles of its box plot, or None if it has none."""
    by_row = {row.name: list[Any]() for row in results.rows}
    for text in (*results.texts, *results.answers):
        by_row[text["row"]].append(text["shown"])
    found: list[list[list[float] | None] | None] = []
    for key in (column.key for column in columns):
        values = [[x[key] for x in own if x.get(key) is not None] for own in by_row.values()]
        # Replies that are only right or wrong have no quartiles worth drawing.
        fewest = 3 if results.columns[key].get("role") == "accuracy" else 1
        boxes = [np.percentile(own, _PERCENTILES).tolist() if own else None for own in values]
        found.append(boxes if len(set().union(*values)) >= fewest else None)
    return found
