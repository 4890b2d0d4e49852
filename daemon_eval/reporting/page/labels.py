"""Every part of the page names and explains the rows and the columns in the same way."""

from dataclasses import dataclass
from itertools import chain, count
from typing import Literal

from daemon_eval.reporting.blocks import column_groups
from daemon_eval.results.results import Results
from daemon_eval.util.errors import listed

_HUMAN_COLOUR = "#1c2330"
_COLOURS = ["#2166c0", "#d9650a", "#1b8a55", "#b0379b", "#0f93a8", "#c42e3c", "#6f4fc4", "#8a7200"]
_GOLDEN_ANGLE = 137.5  # Steps of this many degrees keep any number of hues apart.
_BETTER = {
    "lower": "lower is better",
    "higher": "higher is better",
    "human": "nearer to human is better",
}


@dataclass(frozen=True)
class RowLabel:
    """A row's name, with its own colour and what the verdict says of it."""

    name: str
    colour: str
    status: Literal["human", "recommended", "flawed", "other"]
    note: str


@dataclass(frozen=True)
class ColumnLabel:
    """A column's heading and meaning.

    Attributes:
        key: The column's key in `Results.columns`.
        heading: Its title.
        unit: The unit of its figures, which may be empty.
        description: The metric's summary, which is empty if the run did not store one.
        direction: The better end. It is None where that is the human figure, and there is none.
        better: The same in words.
        is_shown: Whether the tables have it. Otherwise it is one of the profile's traits.
    """

    key: str
    heading: str
    unit: str
    description: str
    direction: str | None
    better: str
    is_shown: bool


def rows(results: Results) -> list[RowLabel]:
    """Label each row, in the table's order."""
    hues = (f"hsl({(20 + n * _GOLDEN_ANGLE) % 360:.0f}, 55%, {26 + n % 2 * 14}%)" for n in count())
    colours, labels = chain(_COLOURS, hues), []
    best = results.verdict.best if results.verdict else ()
    for row in results.rows:
        if row.name == "reference":
            label = RowLabel(row.name, _HUMAN_COLOUR, "human", "human text")
        elif row.name in best:
            label = RowLabel(row.name, next(colours), "recommended", "recommended")
        elif row.flaws:
            label = RowLabel(row.name, next(colours), "flawed", f"passed over: {listed(row.flaws)}")
        else:
            label = RowLabel(row.name, next(colours), "other", "")
        labels.append(label)
    return labels


def columns(results: Results) -> list[ColumnLabel]:
    """Label each column, in the order of the tables. The profile's traits come last."""
    shown = [*chain(*column_groups(results))]
    human = next((row.metrics for row in results.rows if row.name == "reference"), {})
    labels = []
    for key in dict.fromkeys([*shown, *results.columns]):
        column = results.columns[key]
        direction = column.get("direction")
        if direction == "human" and key not in human:
            direction = None
        label = ColumnLabel(
            key,
            heading=column.get("heading", key),
            unit=column.get("unit", ""),
            description=column.get("description", ""),
            direction=direction,
            better=_BETTER.get(direction or "", "no better end"),
            is_shown=key in shown,
        )
        labels.append(label)
    return labels
