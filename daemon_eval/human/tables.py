"""One file's rows as a table of judgments, whatever its columns are called."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Literal

from pandas import DataFrame, Series

from daemon_eval.corpus import Row
from daemon_eval.corpus.fields import columns_of, simplified
from daemon_eval.corpus.tidy import check_characters, tidy
from daemon_eval.errors import UserError, excerpt, unknown

Kind = Literal["pairwise", "ratings", "mqm"]
# Where a file has several names for a column, the first wins.
NAMES: Mapping[str, Sequence[str]] = {
    "a": ("model_a", "system_a"),
    "b": ("model_b", "system_b"),
    "winner": ("winner",),
    "system": ("system", "model"),
    "rating": ("rating", "score"),
    "severity": ("severity",),
    "category": ("category",),
    "annotator": ("annotator", "annotator_id", "rater", "rater_id", "worker", "worker_id", "judge"),
    "item": ("item", "item_id", "question_id", "prompt_id", "seg_id", "global_seg_id"),
    "doc": ("doc",),
    "trait": ("trait", "aspect", "criterion"),
    "document": ("document",),
    "prompt": ("prompt", "source"),
    "reference": ("reference",),
    "text": ("text", "target", "output"),
    "text_a": ("text_a", "output_a", "response_a"),
    "text_b": ("text_b", "output_b", "response_b"),
}
ITEM = ("doc", "document", "item")  # items' numbers may start again in each document
_NEEDED: Mapping[Kind, Sequence[str]] = {
    "pairwise": ("a", "b", "winner"),
    "mqm": ("system", "item", "severity"),
    "ratings": ("system", "rating"),
}
_VERBATIM = ("prompt", "reference", "text", "text_a", "text_b")
_TIES = ("tie", "draw", "equal", "tie(bothbad)", "bothbad")
_SIDES = {
    **dict.fromkeys(("modela", "systema", "a", "left"), 1),
    **dict.fromkeys(("modelb", "systemb", "b", "right"), -1),
    **dict.fromkeys(_TIES, 0),
}


def tabled(rows: Sequence[Row], chosen: Mapping[str, str]) -> tuple[Kind, DataFrame]:
    """A column of text for each of `NAMES`, and for each role that `chosen` names a column for."""
    present = {simplified(name): name for name in dict.fromkeys(chain.from_iterable(rows))}
    found = {
        role: present[name]
        for role, names in NAMES.items()
        for name in map(simplified, reversed(names))
        if name in present
    }
    kind = next((kind for kind, needed in _NEEDED.items() if found.keys() >= set(needed)), None)
    if kind is None:
        raise UserError(
            f"{rows[0].where} is not a judgment. {columns_of(rows[0])} Pairs need model_a, model_b "
            "and winner; ratings need system and rating; MQM needs system, seg_id and severity."
        )
    for role, name in chosen.items():
        if simplified(name) not in present:
            raise unknown(f"column of {rows[0].where},", name, present.values())
        found[role] = present[simplified(name)]
    others = [name for name in present.values() if name not in (*found.values(), "columns")]
    cells = {role: _cells(rows, name, role in _VERBATIM) for role, name in found.items()}
    table = DataFrame({role: cells.get(role, "") for role in (*NAMES, *chosen)}, dtype=object)
    table["where"] = [row.where for row in rows]
    table["columns"] = [row.get("columns") or {n: row.get(n) for n in others} for row in rows]
    table["has_texts"] = found.keys() >= ({"text_a", "text_b"} if kind == "pairwise" else {"text"})
    for role in set(_NEEDED[kind]) - {"winner", "rating"}:
        for where in table["where"][table[role] == ""]:
            raise UserError(f"{where} has no {found[role]}. Fill it in, or remove the row.")
    if kind == "pairwise":
        table["value"] = _outcomes(table)
    elif kind == "ratings":
        table["value"] = list(map(_number, table["rating"], table["where"]))
    return kind, table


def differs_within(table: DataFrame, groups: Sequence[str], column: str) -> Series:
    """Whether each row's cell is unlike that of the first row in its group."""
    return table[column] != table.groupby(list(groups))[column].transform("first")


def _cells(rows: Sequence[Row], name: str, verbatim: bool) -> list[str]:
    values = (row.get(name) for row in rows)
    cells = ["" if value is None or value != value else str(value) for value in values]  # NaN
    for row, cell in zip(rows, cells, strict=True):
        check_characters(cell, row.where)
    return cells if verbatim else [tidy(cell).strip() for cell in cells]


def _outcomes(table: DataFrame) -> list[float]:
    """1 where `a` wins, 0 for a tie, -1 where `b` wins, and NaN for no answer.

    A winner is a side or a system's name. With systems called A and B it can be either, and then
    the reading that fits every row is taken.
    """
    rows = list(
        zip(table["a"].tolist(), table["b"].tolist(), table["winner"].tolist(), strict=True)
    )
    sides: dict[tuple[str, str, str], float | None] = {}
    names: dict[tuple[str, str, str], float | None] = {}
    for row in dict.fromkeys(rows):
        a, b, winner = row
        side = sides[row] = _SIDES.get(simplified(winner)) if winner and a != b else math.nan
        is_side = side in (1, -1) or side is None
        names[row] = {a: 1, b: -1}.get(winner) if is_side else side
    whole = [reading for reading in (sides, names) if None not in reading.values()]
    outcomes = {}
    for row in sides:
        readings = {x for reading in whole or (sides, names) if (x := reading[row]) is not None}
        if len(readings) != 1:
            problem = "may be a side or a system" if readings else "is neither side, nor a tie"
            raise UserError(
                f"{table['where'][rows.index(row)]}: the winner {excerpt(row[2])} {problem}. "
                "Write model_a, model_b or tie."
            )
        outcomes[row] = readings.pop()
    return [outcomes[row] for row in rows]


def _number(cell: str, where: str) -> float:
    """NaN for no answer."""
    if not cell:
        return math.nan
    # A comma before three digits may separate thousands.
    if not re.fullmatch(r"[+-]?(\d+,\d\d?|(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?)", cell):
        raise UserError(f"{where}: the rating {excerpt(cell)} is not a number. Write one like 3.5.")
    return float(cell.replace(",", "."))
