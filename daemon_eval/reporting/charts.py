"""The report's charts are drawn as SVG, which the page holds inline."""

import warnings
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import product

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from daemon_eval.api.text import Estimate
from daemon_eval.reporting.blocks import shown_columns
from daemon_eval.results.results import Results, Row
from daemon_eval.util.streams import printable

_HUMAN = "#222222"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "daemon-eval",
    "text.parse_math": False,  # A row's name may hold dollar signs.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


def distributions(results: Results) -> list[str]:
    """Draw a box plot for each per-text column, over a band that marks the human quartiles."""
    charts = []
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for column in shown_columns(results):
            values: dict[str, list[float]] = {row.name: [] for row in results.rows}
            for text in results.texts:
                if text["shown"].get(column) is not None:
                    values[text["row"]].append(text["shown"][column])
            # Replies that are only right or wrong have no quartiles worth drawing.
            found = {value for own in values.values() for value in own}
            if not found or (results.columns[column].get("role") == "accuracy" and len(found) < 3):
                continue
            axes = _axes(3.7, 0.8 + 0.27 * len(values))
            if human := values.get("reference"):
                axes.axvspan(*np.percentile(human, [25, 75]), color=_HUMAN, alpha=0.08, lw=0)
            boxes = axes.boxplot(
                list(values.values()),
                orientation="horizontal",
                whis=(5, 95),
                widths=0.6,
                showfliers=False,
                patch_artist=True,
                tick_labels=list(map(_label, values)),
                medianprops={"color": "white"},
            )
            for box, row in zip(boxes["boxes"], results.rows, strict=True):
                box.set(facecolor=_colour(row, results), edgecolor=_colour(row, results))
            axes.invert_yaxis()
            axes.set_title(_label(column), loc="left", fontweight="bold")
            charts.append(_svg(axes))
    return charts


def trade_offs(results: Results) -> Iterator[tuple[str, str]]:
    """Yield the caption and the SVG of each scatter plot that the table's columns allow."""

    def figures(column: str) -> list[float | None]:
        return [row.metrics.get(column, Estimate(None)).value for row in results.rows]

    columns = results.columns
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for x, y in product(*([n for n in columns if columns[n].get("axis") == a] for a in "xy")):
            if axes := _scatter(results, figures(x), figures(y)):
                axes.set(xlabel=_label(x), ylabel=_label(y))
                caption = f"{y[:1].upper()}{y[1:]} against {x}. A line joins a sweep's settings."
                yield caption, _svg(axes)
        costs = [row.generated_tokens and row.generated_tokens / row.texts for row in results.rows]
        for column in (n for n in columns if n in results.floors or "parts" in columns[n]):
            distances, heading = figures(column), columns[column]["heading"]
            if not (axes := _scatter(results, costs, distances)):
                continue
            axes.set(xlabel="generated tokens per text", ylabel=_label(heading))
            if floor := results.floors.get(column):
                axes.axhspan(0, floor.p95, color=_HUMAN, alpha=0.08, lw=0)
            axes.set_yscale("symlog", linthresh=1)
            axes.yaxis.set_major_locator(FixedLocator([0, 0.5, 1, 3, 10, 30, 100, 1000]))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set(xlim=(0, None), ylim=(0, None))
            yield (
                f"{heading} against cost. The band is the human floor, to its 95th percentile.",
                _svg(axes),
            )


def _scatter(
    results: Results, xs: Sequence[float | None], ys: Sequence[float | None]
) -> Axes | None:
    families: dict[str, list[tuple[float, float, Row]]] = {}
    for x, y, row in zip(xs, ys, results.rows, strict=True):
        if x is not None and y is not None:
            families.setdefault(_family(row), []).append((x, y, row))
    if not families:
        return None
    axes = _axes(5.6, 3.2)
    lines = []
    for family, points in families.items():
        across, up, rows = zip(*points, strict=True)
        marker, size = (
            ("*", 13)
            if family == "reference"
            else ("os^Dv<>p"[_family_index(rows[0], results) % 8], 7)
        )
        # The markers are hollow, since two decoders often land on one spot.
        style = {"color": _colour(rows[0], results), "fillstyle": "none", "markeredgewidth": 1.5}
        lines += axes.plot(across, up, marker=marker, markersize=size, **style)  # type: ignore[arg-type]
        for x, y, row in points if len(points) > 1 else ():
            setting = _label(row.name.removeprefix(family).lstrip(":"))
            axes.annotate(setting, (x, y), (4, 4), textcoords="offset points", fontsize=6.5)
    axes.figure.legend(lines, list(map(_label, families)), loc="outside right upper", frameon=False)
    axes.margins(0.12)
    return axes


def _family(row: Row) -> str:
    """Return the decoder's name without its options, which the rows of one sweep share."""
    model, separator, spec = row.name.rpartition(": ")
    return row.name if row.tuning else model + separator + spec.partition(":")[0]


def _family_index(row: Row, results: Results) -> int:
    families = dict.fromkeys(_family(each) for each in results.rows if each.name != "reference")
    return list(families).index(_family(row))


def _colour(row: Row, results: Results) -> str:
    return _HUMAN if row.name == "reference" else f"C{_family_index(row, results) % 10}"


def _label(name: str) -> str:
    return printable(name if len(name) <= 28 else f"{name[:12]}…{name[-15:]}")


def _axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height)).subplots()


def _svg(axes: Axes) -> str:
    page, figure = StringIO(), axes.figure
    assert isinstance(figure, Figure)
    with warnings.catch_warnings():  # The browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(
            page, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return "<svg" + page.getvalue().partition("<svg")[2]
