"""Finding the columns that hold the prompt, the generated text, the reference and the system."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from daemon_eval.corpus.fields import (
    USUAL_NAMES,
    DataRow,
    Field,
    columns_of,
    columns_with_names,
    find_field,
    simplified,
    usual_field,
    without_fields,
)
from daemon_eval.util.errors import UserError
from daemon_eval.util.words import words

# Instruction sets keep the human answer under these names, so they do not say whose a text is.
_AMBIGUOUS_NAMES = ("output", "text")
_ANSWER = re.compile("generat|pred|output|respon|completion|continuation|answer|hypothes|reply")
_INPUT = re.compile("context|input|instruction|question|query|passage|source|system|title|topic")
_ROWS_LOOKED_AT = 100


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the user named. An empty name says that there is no such column."""

    prompt: str | None = None
    reference: str | None = None
    text: str | None = None
    document: str | None = None
    by: str | None = None


@dataclass(frozen=True)
class OutputColumns:
    """The columns that are read."""

    text: Field
    prompt: Field | None
    reference: Field | None
    document: Field | None
    by: Field | None

    def __str__(self) -> str:
        roles = {"generated text": self.text, "prompt": self.prompt, "reference": self.reference}
        optional = {"document": self.document, "system": self.by}
        roles |= {role: field for role, field in optional.items() if field}
        return ", ".join(f"the {r} from {f}" if f else f"no {r}" for r, f in roles.items())


def find_columns(rows: Sequence[DataRow], names: ColumnNames) -> OutputColumns:
    """Find the columns that were not named, and ask wherever there are two readings."""
    given = {role: _named(rows, role, name) for role, name in vars(names).items() if name}
    sample = longest_cells(rows)
    unused = DataRow(
        without_fields(sample, (Field(f.path[:1]) for f in given.values())), sample.where
    )
    prompt = _take(unused, "prompt") if names.prompt is None else given.get("prompt")
    text = given.get("text") or _take_text(unused, sample, names.reference is None)
    reference = _take(unused, "reference") if names.reference is None else given.get("reference")
    if prompt is None and names.prompt is None and any(map(_is_prose, unused.values())):
        raise UserError(
            f"{sample.where} has no column for the prompt. {columns_of(sample)} "
            "Name one with --prompt-field, or give --prompt-field '' if there is none."
        )
    return OutputColumns(text, prompt, reference, given.get("document"), given.get("by"))


def longest_cells(rows: Sequence[DataRow]) -> DataRow:
    """Make a row of each column's longest value, since the first row may be a failed request."""
    cells: dict[str, object] = {}
    for row in rows[:_ROWS_LOOKED_AT]:
        for name, value in row.items():
            if cells.get(name) is None or len(str(value or "")) > len(str(cells[name])):
                cells[name] = value
    return DataRow(cells, rows[0].where)


def _named(rows: Sequence[DataRow], role: str, name: str) -> Field:
    """Find the field that the user named, in whichever row has it."""
    for field in (Field((name,)), Field(tuple(name.split(".")))):
        if not all(map(field.is_missing, rows)):
            return field
    if role == "by":
        raise UserError(f"{rows[0].where} has no column {name!r} for --by. {columns_of(rows[0])}")
    return find_field(rows[0], role, name)


def _take(unused: DataRow, role: str) -> Field | None:
    """Remove from `unused` the column that has a usual name for the role, if there is one."""
    if field := usual_field(unused, role):
        del unused[field.path[0]]
    return field


def _take_text(unused: DataRow, sample: DataRow, needs_reference: bool) -> Field:
    """Remove from `unused` the column of generated text, unless another could as well be it."""
    usual = columns_with_names(unused, USUAL_NAMES["output"])
    usual = usual or columns_with_names(unused, USUAL_NAMES["text"])
    if not usual:
        raise UserError(
            f"{sample.where} has no column for the text. {columns_of(sample)} "
            "Name one with --text-field."
        )
    candidates = list(usual)
    if simplified(usual[0]) in _AMBIGUOUS_NAMES:
        candidates += [c for c in _possible_answers(unused, needs_reference) if c not in usual]
    if len(candidates) > 1:
        raise UserError(
            f"{sample.where}: the generated text could be {' or '.join(map(repr, candidates))}. "
            "Name the model's column with --text-field, and the human one, if there is one, with "
            "--reference-field."
        )
    del unused[usual[0]]
    return Field((usual[0],))


def _possible_answers(unused: DataRow, needs_reference: bool) -> list[str]:
    """List the columns that may hold the model's text, if `output` or `text` is the human's."""
    references = columns_with_names(unused, USUAL_NAMES["reference"]) if needs_reference else []
    # With no reference in sight, even a column that is named after a model may hold its text.
    any_name_may = needs_reference and not references
    return [
        column
        for column, value in unused.items()
        if not simplified(column).startswith("reference")
        and (_is_prose(value) or column in references)
        and (_ANSWER.search(column.lower()) or (any_name_may and not _INPUT.search(column.lower())))
    ]


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and len(words(value)) > 2
