"""Turning one file's rows into a table of judgments, with each answer as a number."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain

from pandas import DataFrame

from daemon_eval.api.conversation import Conversation
from daemon_eval.corpus import DataRow
from daemon_eval.corpus.fields import simplified
from daemon_eval.corpus.normalize import normalize_text, replace_lone_surrogates
from daemon_eval.human.columns import NAMES, REQUIRED_ROLES, Kind
from daemon_eval.util.errors import UserError, excerpt

_VERBATIM = ("prompt", "reference", "text", "text_a", "text_b")
_TIES = ("tie", "draw", "equal", "tie(bothbad)", "bothbad", "tie(inconsistent)")
_SIDES = {
    **dict.fromkeys(("modela", "systema", "a", "left"), 1),
    **dict.fromkeys(("modelb", "systemb", "b", "right"), -1),
    **dict.fromkeys(_TIES, 0),
}
_NO_ANSWER = re.compile(r"(?i)|#?n/?a|n\.a\.?|nan|null|skip(ped)?|[-–—?]|\{\}")
# A comma before three digits may separate thousands.
_NUMBER = re.compile(r"[+-]?(\d+,\d\d?|(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?)")


def parse_rows(
    rows: Sequence[DataRow], kind: Kind, columns: Mapping[str, str], notes: list[str]
) -> DataFrame:
    """Return a column of text for each role, and the answers as `value`. Remarks go to `notes`."""
    present = dict.fromkeys(chain.from_iterable(rows))
    others = [name for name in present if name not in (*columns.values(), "columns")]
    cells = {role: _cells(rows, name, role in _VERBATIM) for role, name in columns.items()}
    table = DataFrame({role: cells.get(role, "") for role in (*NAMES, *columns)}, dtype=object)
    table["where"] = [row.where for row in rows]
    table["columns"] = [row.get("columns") or {n: row.get(n) for n in others} for row in rows]
    table["has_texts"] = all(
        role in columns and not any(isinstance(row.get(columns[role]), list | dict) for row in rows)
        for role in (("text_a", "text_b") if kind == "pairwise" else ("text",))
    )
    for role in set(REQUIRED_ROLES[kind]) - {"winner", "rating"}:
        for where in table["where"][table[role] == ""]:
            raise UserError(f"{where} has no {columns[role]}. Fill it in, or remove the row.")
    if kind == "pairwise":
        is_alpaca_eval = (columns["a"], columns["winner"]) == ("generator_1", "preference")
        table["value"] = _outcomes(table, _numbered_sides(table, is_alpaca_eval, notes))
    elif kind == "ratings":
        table["value"] = list(map(_parse_rating, table["rating"], table["where"], strict=True))
    return table


def _cells(rows: Sequence[DataRow], name: str, verbatim: bool) -> list[str]:
    values = (row.get(name) for row in rows)
    # Only NaN differs from itself.
    cells = ["" if value is None or value != value else value for value in values]
    cells = [cell if isinstance(cell, Conversation) else str(cell) for cell in cells]
    if verbatim:
        return list(map(replace_lone_surrogates, cells))
    return [normalize_text(cell).strip() for cell in cells]


def _numbered_sides(table: DataFrame, is_alpaca_eval: bool, notes: list[str]) -> dict[str, float]:
    """Map winners from 1 (the first side) to 2 onto outcomes, unless their numbering is unclear."""
    winners = set(table["winner"])
    numbers = {w: float(w.replace(",", ".")) for w in winners if _NUMBER.fullmatch(w)}
    if is_alpaca_eval:
        # AlpacaEval once wrote a draw as 0, and does not count a number outside its range.
        numbers = {winner: number or 1.5 for winner, number in numbers.items()}
    elif (
        not 1 <= min(numbers.values(), default=0) <= max(numbers.values()) <= 2
        or max(numbers.values()) == 1
        or numbers.keys() <= {*table["a"], *table["b"]}
    ):
        return {}
    notes.append("A winner under 1.5 counts as a whole win for model_a, and over 1.5 for model_b.")
    return {w: (x < 1.5) - (x > 1.5) if 1 <= x <= 2 else math.nan for w, x in numbers.items()}


def _outcomes(table: DataFrame, numbered: Mapping[str, float]) -> list[float]:
    """Return 1 where `a` wins, 0 for a tie, -1 where `b` wins, and NaN for no answer."""
    # With systems called A and B, a winner can be a side or a name. The reading that fits every
    # row is taken.
    rows = list(
        zip(table["a"].tolist(), table["b"].tolist(), table["winner"].tolist(), strict=True)
    )
    sides: dict[tuple[str, str, str], float | None] = {}
    names: dict[tuple[str, str, str], float | None] = {}
    for row in dict.fromkeys(rows):
        a, b, winner = row
        is_void = a == b or (_NO_ANSWER.fullmatch(winner) and winner not in (a, b))
        side = math.nan if is_void else numbered.get(winner, _SIDES.get(simplified(winner)))
        sides[row] = side
        is_side = side in (1, -1) or side is None
        names[row] = {a: 1, b: -1}.get(winner) if is_side else side
    complete = [reading for reading in (sides, names) if None not in reading.values()]
    outcomes = {}
    for row in sides:
        readings = {x for reading in complete or (sides, names) if (x := reading[row]) is not None}
        if len(readings) != 1:
            problem = "may be a side or a system" if readings else "is neither side, nor a tie"
            raise UserError(
                f"{table['where'][rows.index(row)]}: the winner {excerpt(row[2])} {problem}. "
                "Write model_a, model_b or tie."
            )
        outcomes[row] = readings.pop()
    return [outcomes[row] for row in rows]


def _parse_rating(cell: str, where: str) -> float:
    """Parse a rating, and return NaN for no answer."""
    if _NO_ANSWER.fullmatch(cell):
        return math.nan
    if not _NUMBER.fullmatch(cell):
        raise UserError(f"{where}: the rating {excerpt(cell)} is not a number. Write one like 3.5.")
    return float(cell.replace(",", "."))
