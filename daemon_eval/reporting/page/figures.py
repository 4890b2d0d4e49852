"""The page's main tables explain their columns, and lead from a figure to the texts behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from daemon_eval.api.text import Estimate
from daemon_eval.reporting import blocks
from daemon_eval.reporting.page.labels import ColumnLabel, RowLabel
from daemon_eval.results.results import Results, Row


@dataclass(frozen=True)
class Cell:
    """A figure over its interval. If it has texts, `query` lists them with the worst first."""

    text: str
    is_beaten: bool
    part: str | None = None
    query: dict[str, str] | None = None


@dataclass(frozen=True)
class Table:
    """Some of the columns, with the tables of those that are measured in several ways."""

    title: str
    columns: list[ColumnLabel]
    rows: list[tuple[RowLabel, list[Cell]]]
    notes: list[str]
    parts: list[blocks.Block]


def tables(
    results: Results, rows: Sequence[RowLabel], columns: Sequence[ColumnLabel]
) -> list[Table]:
    """Return the table of the columns that no row was fitted to, and that of the others."""
    independent, fitted = blocks.column_groups(results)
    groups = {"": independent}
    if fitted:
        title = blocks.FITTED if independent else blocks.NO_INDEPENDENT
        groups = {blocks.INDEPENDENT: independent, title: fitted}
    beaten = blocks.beaten_cells(results)
    listings = {"texts": results.texts, "replies": results.answers}
    parts = {
        key: part
        for part, records in listings.items()
        for key in set(chain.from_iterable(record["shown"] for record in records))
    }

    def cell(row: Row, column: ColumnLabel) -> Cell:
        text, part = blocks.cell(row.metrics.get(column.key)), parts.get(column.key)
        is_beaten = (row.name, column.key) in beaten
        if part is None or text == blocks.DASH:
            return Cell(text, is_beaten)
        query = {"row": row.name, "sort": column.key, "order": _worse_end(row, column, results)}
        return Cell(text, is_beaten, part, query)

    found = []
    for title, keys in groups.items():
        if own := [column for column in columns if column.key in keys]:
            cells = [[cell(row, column) for column in own] for row in results.rows]
            notes, ways = blocks.fitted_notes(results, keys), blocks.part_blocks(results, keys)
            found.append(Table(title, own, list(zip(rows, cells, strict=True)), notes, list(ways)))
    return found


def _worse_end(row: Row, column: ColumnLabel, results: Results) -> str:
    """Name the worse end of a column. Where that is far from human, it is the row's own side."""
    if column.direction == "human":
        own, human = (each.metrics[column.key].value or 0 for each in (row, results["reference"]))
        return "lowest" if own < human else "highest"
    return "lowest" if column.direction == "higher" else "highest"


def of_column(results: Results, key: str) -> list[dict[str, Any] | None]:
    """Return each row's figure in a column, for the charts and the comparison."""
    figures = [(row, row.metrics.get(key, Estimate(None))) for row in results.rows]
    return [
        None if x.value is None else {**plotted(x), "is_fitted": key in row.fitted}
        for row, x in figures
    ]


def plotted(figure: Estimate) -> dict[str, Any]:
    """Return a figure and its interval as numbers, and as the tables write them."""
    ends = {"low": figure.low, "high": figure.high} if figure.low is not None else {}
    return {"value": figure.value, **ends, "text": blocks.cell(figure).split("\n")}
