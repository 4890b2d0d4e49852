"""The page shows each row's whole profile, and leads from each finding to texts that show it."""

from collections.abc import Sequence
from dataclasses import dataclass

from daemon_eval.reporting.page.labels import ColumnLabel, RowLabel
from daemon_eval.reporting.profile import gap_cells, percent
from daemon_eval.results.profile import Term, TraitGap
from daemon_eval.results.results import Results


@dataclass(frozen=True)
class Gap:
    """A trait's gap in words, and as a `bar` from -1 to 1 on one scale for all the rows."""

    column: ColumnLabel
    size: str
    mean: str
    human_mean: str
    bar: float
    query: dict[str, str]


@dataclass(frozen=True)
class Usage:
    """A word or phrase, with the share of the row's texts that have it and of the human ones."""

    text: str
    share: str
    human_share: str
    query: dict[str, str]


@dataclass(frozen=True)
class Difference:
    """All that clearly sets one row apart from human text."""

    row: RowLabel
    gaps: list[Gap]
    overused: list[Usage]
    underused: list[Usage]


def differences(
    results: Results, rows: Sequence[RowLabel], columns: Sequence[ColumnLabel]
) -> list[Difference]:
    """Return the differences of each row that has a profile."""
    profiles = [(x, row.profile) for x, row in zip(rows, results.rows, strict=True) if row.profile]
    by_key = {column.key: column for column in columns}
    clear = {row: [gap for gap in profile.gaps if gap.significant] for row, profile in profiles}
    largest = max([1.0, *(abs(gap.gap or 0) for gaps in clear.values() for gap in gaps)])
    found = []
    for row, profile in profiles:
        overused = [*profile.overused_phrases, *profile.overused_words]
        underused = [*profile.underused_phrases, *profile.underused_words]
        difference = Difference(
            row,
            [_gap(gap, by_key[gap.trait], row.name, largest) for gap in clear[row]],
            [_usage(term, row.name, "reference") for term in overused],
            # Only the human texts can show what a row leaves out.
            [_usage(term, "reference", row.name) for term in underused],
        )
        found.append(difference)
    return found


def _gap(gap: TraitGap, column: ColumnLabel, row: str, largest: float) -> Gap:
    is_higher = gap.mean > gap.human_mean
    order, full = ("highest", 1) if is_higher else ("lowest", -1)
    _, size, mean, human_mean = gap_cells(gap)
    query = {"row": row, "beside": "reference", "sort": column.key, "order": order}
    bar = full if gap.gap is None else gap.gap / largest
    return Gap(column, size, mean, human_mean, bar, query)


def _usage(term: Term, row: str, beside: str) -> Usage:
    query = {"row": row, "beside": beside, "search": term.text, "match": "words"}
    return Usage(term.text, percent(term.percent), percent(term.human_percent), query)
