"""Picking rows by the values in their columns, for `--where`."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daemon_eval.api.corpus import Corpus, Document, Pair
from daemon_eval.corpus.fields import Field
from daemon_eval.corpus.normalize import normalize_text, to_json_value
from daemon_eval.util.errors import UserError

Where = dict[str, list[str]]  # A row must have one of the values in each of these columns.

_MOST_LISTED = 20
_MOST_REMEMBERED = 1000


def read_where(given: Any) -> Where:
    """Read a mapping from columns to values, or texts such as `COLUMN=VALUE,VALUE`."""
    if isinstance(given, Mapping):
        conditions = [(str(column), _values(wanted)) for column, wanted in given.items()]
    else:
        many = given if isinstance(given, list | tuple) else [given] * (given is not None)
        conditions = list(map(_condition, many))
    where: Where = {}
    for column, values in conditions:
        if not values:
            raise UserError(f"--where gives no value for {column!r}. Name at least one.")
        where[column] = list(dict.fromkeys([*where.get(column, []), *values]))
    return where


def matching[Row](
    rows: Iterable[Row],
    columns_of: Callable[[Row], Mapping[str, Any]],
    where: Where,
    source: str,
    notes: list[str],
) -> Iterator[Row]:
    """Yield the rows that match. At the end, add a note, or refuse a condition that none met."""
    seen = {column: Counter[str]() for column in where}
    names: dict[str, None] = {}
    kept = total = 0
    for row in rows:
        cells, is_kept = columns_of(row), True
        if len(names) < _MOST_REMEMBERED:
            names.update(dict.fromkeys(cells))
        for column, wanted in where.items():
            values = _cell_values(cells, column)
            has_room = len(seen[column]) < _MOST_REMEMBERED
            seen[column].update(value for value in values if has_room or value in wanted)
            is_kept &= any(value in wanted for value in values or [""])
        kept, total = kept + is_kept, total + bool(cells)
        if is_kept:
            yield row
    for column, wanted in where.items():
        if not seen[column]:
            raise UserError(
                f"No row of {source} has a column {column!r} for --where. The columns to choose "
                f"from: {_listed(list(map(repr, map(str, names)))) or 'none'}."
            )
        # A misspelt value among several would otherwise drop its rows in silence.
        if absent := [value for value in wanted if value and value not in seen[column]]:
            found = [f"{value[:40]!r} ({count:,})" for value, count in seen[column].most_common()]
            raise UserError(
                f"No row of {source} has {absent[0]!r} as its {column!r}. "
                f"The values there: {_listed(found)}."
            )
    written = " and ".join(f"{column} is {' or '.join(where[column])}" for column in where)
    if not kept:
        raise UserError(f"There is no row of {source} where {written}. Loosen --where.")
    notes.append(f"Kept {kept:,} of {total:,} rows of {source}, where {written}.")


@dataclass
class FilteredCorpus(Corpus):
    """The rows of another corpus that match `--where`."""

    corpus: Corpus
    where: Where
    source: str
    notes: list[str] = field(default_factory=list)

    def fault(self, problem: str) -> UserError:
        return self.corpus.fault(problem)

    def read(self) -> Iterator[Document | Pair]:
        return self._matching(self.corpus.read(), self.source)

    def read_held_out(self) -> Iterator[Document | Pair] | None:
        rows = self.corpus.read_held_out()
        return None if rows is None else self._matching(rows, "the evaluation split")

    def reading_notes(self) -> Sequence[str]:
        return [*self.corpus.reading_notes(), *self.notes]

    def _matching(self, rows: Iterable[Document | Pair], source: str) -> Iterator[Document | Pair]:
        return matching(rows, lambda row: row.columns, self.where, source, self.notes)


def _condition(written: object) -> tuple[str, list[str]]:
    column, equals, values = written.partition("=") if isinstance(written, str) else ("", "", "")
    if not (column.strip() and equals):
        raise UserError(f"--where {written!r} is not COLUMN=VALUE, as in category=open_qa.")
    # A value that holds a comma goes in double quotes.
    cells = next(csv.reader([" ".join(values.splitlines())], skipinitialspace=True)) or [""]
    return column.strip(), _values(cells)


def _cell_values(cells: Mapping[str, Any], column: str) -> list[str]:
    """Return the values that a row has in a column, which may be a dotted path."""
    for path in ((column,), tuple(column.split("."))):
        if (value := Field(path).value(cells)) is not None:
            return _values(value)
    return []


def _values(given: Any) -> list[str]:
    """Write a value, or each in a list, as it is typed. Then 2.0 is 2, and True is true."""
    plain = to_json_value(sorted(given, key=str) if isinstance(given, set) else given, depth=2)
    texts = []
    for value in plain if isinstance(plain, list) else [plain]:
        is_whole = isinstance(value, float) and value.is_integer()
        text = normalize_text("" if value is None else str(int(value) if is_whole else value))
        texts.append(text.lower() if text.lower() in ("true", "false") else text.strip())
    return texts


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST_LISTED]) + ", …" * (len(items) > _MOST_LISTED)
