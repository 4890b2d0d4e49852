"""Noticing a table that holds several systems' texts, which would be scored as one system's."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from daemon_eval.corpus.fields import DataRow, Field, simplified
from daemon_eval.corpus.outputs.columns import OutputColumns, longest_cells
from daemon_eval.util.errors import UserError

_SYSTEM = re.compile("(system|model|decoder|decoding|generator|method|sampler|strategy)(name|id)?")
_DRAW = re.compile("seed|sample(?!r)|draw|repeat|index|idx")
_NEARLY_ALL = 0.9


def check_pooling(rows: Sequence[DataRow], columns: OutputColumns, source: str) -> list[str]:
    """Return a note for each column that may tell systems apart. Refuse one that surely does."""
    # A file with no prompts may still repeat its references, or a batch's ids.
    key = columns.prompt or columns.reference or Field(("custom_id",))
    prompts = list(map(key.text, rows))
    distinct = len(set(prompts))
    used = {field.path[0] for field in vars(columns).values() if field}
    notes = []
    for column in (column for column in longest_cells(rows) if column not in used):
        has_system_name = bool(_SYSTEM.fullmatch(simplified(column)))
        if not has_system_name and (distinct in (1, len(rows)) or _DRAW.search(simplified(column))):
            continue
        groups = _prompts_by_value(rows, prompts, column)
        acts_as_systems = all(_answers_most_prompts(own, distinct) for own in groups.values())
        if len(groups) < 2 or not (has_system_name or acts_as_systems):
            continue
        values = ", ".join(repr(value[:40]) for value in list(groups)[:3])
        finding = f"the column {column!r} has {len(groups)} values, such as {values}"
        remedy = f"For a row each, give --by {column!r}."
        # Whole numbers under another name may only count one system's draws.
        if acts_as_systems and (has_system_name or not all(map(str.isdecimal, groups))):
            raise UserError(
                f"{source} seems to hold several systems' texts: {finding}. {remedy} "
                "To pool them, give --by ''."
            )
        notes.append(f"{source}: {finding}, which are pooled. {remedy}")
    return notes


def _prompts_by_value(
    rows: Sequence[DataRow], prompts: Sequence[str], column: str
) -> dict[str, Counter[str]]:
    groups = defaultdict[str, Counter[str]](Counter)
    for row, prompt in zip(rows, prompts, strict=True):
        if isinstance(value := row.get(column), str | int | float) and value != "":
            groups[str(value)][prompt] += 1
    return groups


def _answers_most_prompts(counts: Counter[str], prompts: int) -> bool:
    """Tell a system, which answers most prompts equally often, from an outcome such as `stop`."""
    equally_often = max(Counter(counts.values()).values())
    return 2 * len(counts) > prompts and equally_often >= _NEARLY_ALL * len(counts)
