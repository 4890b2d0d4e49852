"""Finding a field in a row, whatever the case and spacing of its name."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from daemon_eval.api.conversation import Conversation
from daemon_eval.util.errors import UserError

USUAL_NAMES: Mapping[str, Sequence[str]] = {
    "text": ("text", "content", "body", "article"),
    "prompt": ("prompt", "prefix", "prompt_text", "prefix_text"),
    "reference": ("reference", "completion", "continuation", "response", "reference_text"),
    "output": ("output", "generation", "generated", "generated_text", "prediction"),
}
CONVERSATION_NAMES = ("messages", "conversations", "conversation")
ALL_USUAL_NAMES = [
    *(name for names in USUAL_NAMES.values() for name in names),
    *CONVERSATION_NAMES,
    "instruction",
]
_ABSENT = object()
_MAPPINGS = (dict, Mapping)  # Testing for a dict first is much quicker.


class DataRow(dict[str, Any]):
    """A row of a table, as a dict that also knows where it came from.

    Args:
        cells: The row's values, by the names of their columns.
        where: The row's place, for error messages, such as `a.csv, line 3`.
    """

    __slots__ = ("where",)

    def __init__(self, cells: Mapping[str, Any], where: str) -> None:
        super().__init__(cells)
        self.where = where

    @property
    def is_blank(self) -> bool:
        """Whether every cell is None, empty or only spaces."""
        return all(cell is None or not str(cell).strip() for cell in self.values())


@lru_cache(maxsize=4096)
def simplified(name: object) -> str:
    """Return a column's name in lower case, without spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", "", str(name).casefold())


def columns_with_names(columns: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the columns that have one of these names, whatever their case and spacing."""
    wanted = set(map(simplified, names))
    return [column for column in columns if simplified(column) in wanted]


@dataclass(frozen=True)
class Field:
    """The path to a value in a row, as a column's name followed by any nested keys."""

    path: tuple[str, ...]

    def __str__(self) -> str:
        return repr(".".join(self.path))

    def value(self, row: Mapping[str, Any]) -> Any:
        """Return the row's value as it is, or None if the row has no value here."""
        value = _follow(row, self.path)
        return None if value is _ABSENT else value

    def is_missing(self, row: DataRow) -> bool:
        """Tell whether the row has no value here. An empty text is a value."""
        value = _follow(row, self.path)
        return value is _ABSENT or value is None or (isinstance(value, float) and math.isnan(value))

    def text(self, row: DataRow) -> str:
        """Return the row's value as text, which is empty if the row has no value here."""
        value = _follow(row, self.path)
        if type(value) is str or isinstance(value, Conversation):
            return value
        if self.is_missing(row):
            return ""
        name = ".".join(self.path)
        if isinstance(value, Collection) and not isinstance(value, str):
            raise UserError(
                f"{row.where}: {name!r} holds a {type(value).__name__}, not text. Name a field "
                f"that holds text, by a dotted path if it is nested, such as {name}.0.content."
            )
        return str(value)

    def removed_from(self, cells: Any) -> Any:
        """Return the cells without this field, and leave the given ones unchanged."""
        key = _key(cells, self.path[0])
        if key is _ABSENT:
            return cells
        is_list = isinstance(cells, list)
        copy = dict(enumerate(cells)) if is_list else dict(cells)
        if len(self.path) > 1:
            copy[key] = Field(self.path[1:]).removed_from(copy[key])
        elif is_list:
            copy[key] = None
        else:
            del copy[key]
        return list(copy.values()) if is_list else copy


def without_fields(cells: Mapping[str, Any], fields: Iterable[Field]) -> dict[str, Any]:
    for field in fields:
        cells = field.removed_from(cells)
    return dict(cells)


def find_field(row: DataRow, role: str, given: str | None = None) -> Field:
    """Return the field at the path `given`, or else the one with a usual name for `role`."""
    if given is None and (field := usual_field(row, role)):
        return field
    for path in () if given is None else ((given,), tuple(given.split("."))):
        if _follow(row, path) is not _ABSENT:
            return Field(path)
    missing = f"no column for the {role}" if given is None else f"no field {given!r}"
    raise UserError(f"{row.where} has {missing}. {columns_of(row)} Name one with {role}-field.")


def usual_field(row: DataRow, role: str) -> Field | None:
    """Find the column that is named after the role, or else the only one with a usual name."""
    for names in ([role], USUAL_NAMES.get(role, ())):
        found = columns_with_names(row, names)
        if len(found) > 1:
            raise UserError(
                f"{row.where}: the {role} could be {' or '.join(map(repr, found))}. "
                f"Choose with {role}-field."
            )
        if found:
            return Field((found[0],))
    return None


def columns_of(row: DataRow) -> str:
    """Return a sentence that lists the row's columns, for an error message."""
    names = [repr(name)[:60] for name in row]
    return f"Its columns: {', '.join(names[:40])}{', …' * (len(names) > 40)}."


def _follow(value: Any, path: Sequence[str]) -> Any:
    for step in path:
        if (key := _key(value, step)) is _ABSENT:
            return _ABSENT
        value = value[key]
    return value


def _key(cells: Any, step: str) -> Any:
    if isinstance(cells, _MAPPINGS):
        if step in cells:
            return step
        wanted = simplified(step)
        for key in cells:
            if simplified(key) == wanted:
                return key
    elif isinstance(cells, list) and step.isdecimal() and int(step) < len(cells):
        return int(step)
    return _ABSENT
