"""JSON and JSON lines as rows, holding one row at a time."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from daemon_eval.corpus.fields import Row, has_usual_name
from daemon_eval.corpus.opening import lines_of
from daemon_eval.util import limits
from daemon_eval.util.errors import UserError

_BLOCK = 1 << 20  # characters
_LONGEST_LITERAL = 16  # characters, as in -Infinity or an escaped emoji
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # files that were joined keep their byte-order marks
_decode = json.JSONDecoder().raw_decode


def read_json_lines(file: TextIO, path: Path) -> Iterator[Row]:
    name = str(path)
    for number, line in enumerate(lines_of(file, path), 1):
        try:
            value, end = _decode(line)
        except (RecursionError, ValueError):
            end = 0
        if end and not line[end:].strip():
            yield _row(value, f"{name}, line {number}")
        elif not line.isspace():  # the slow way reads padded lines too, and names what is wrong
            for value in _Stream(io.StringIO(line.rstrip()), path, number).values():
                yield _row(value, f"{name}, line {number}")


def read_json(file: TextIO, path: Path) -> Iterator[Row]:
    """Read a list, an object around one list or around parallel lists, or objects in a row."""
    name = str(path)
    for number, item in enumerate(_items(_Stream(file, path), path), 1):
        yield _row(item, f"{name}, item {number}")


def _items(stream: "_Stream", path: Path) -> Iterator[Any]:
    if stream.peek() in ("[", ""):
        return chain(stream.items(), stream.values())
    first = stream.value()
    if isinstance(first, dict) and not stream.peek():
        lists = {name: value for name, value in first.items() if isinstance(value, list) and value}
        if len(lists) == 1 and isinstance((only := next(iter(lists.values())))[0], dict):
            return iter(only)
        is_a_row = any(isinstance(first[name], str) for name in first if has_usual_name(name))
        if len(lists) > 1 and not is_a_row:
            return _zipped(lists, path)
    return chain([first], stream.values())


def _zipped(columns: dict[str, list[Any]], path: Path) -> Iterator[dict[str, Any]]:
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(values)}" for name, values in columns.items())
        raise UserError(
            f"The lists in {path} differ in length, so they cannot be columns: {lengths}. "
            "Keep only those that have an item for each row."
        )
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


class _Stream:
    """Gives the `json` module one value at a time, since it cannot read part of a file."""

    def __init__(self, file: TextIO, path: Path, line: int = 1) -> None:
        self._file, self._path = file, path
        self._text, self._at = "", 0
        self._start = (line, 1)  # the line and column at which `_text` starts

    def peek(self) -> str:
        """The next character that is not a space. Empty at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read():
                return ""
        self._at = found.start()
        return found[0]

    def values(self) -> Iterator[Any]:
        while self.peek():
            yield self.value()

    def items(self) -> Iterator[Any]:
        """Of the list that comes next, if one does."""
        if not self._skip("[") or self._skip("]"):
            return
        yield self.value()
        while self._skip(","):
            yield self.value()
        if not self._skip("]"):
            raise self._invalid("Expecting ',' or ']'", self._at)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                invalid = self._invalid(error.msg, error.pos)
                near_the_end = error.pos > len(self._text) - _LONGEST_LITERAL
                if not (near_the_end or error.msg.startswith("Unterminated")):
                    raise invalid from error
                if len(self._text) - self._at > limits.LONGEST_ROW:
                    raise limits.row_too_long(self._where) from error
                if not self._read():
                    raise invalid from error
            except RecursionError as error:
                raise _too_deep(self._where) from error
            except ValueError as error:
                raise UserError(
                    f"{self._where} holds a number of thousands of digits. Put it in quotes."
                ) from error

    @property
    def _where(self) -> str:
        return f"{self._path}, line {self._place(self._at)[0]}"

    def _skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def _read(self) -> bool:
        """Doubles what is held of a long value, so that it is not parsed again many times."""
        kept, self._start = self._text[self._at :], self._place(self._at)
        more = self._file.read(min(max(_BLOCK, len(kept)), limits.LONGEST_ROW + 1 - len(kept)))
        self._text, self._at = kept + more, 0
        return bool(more)

    def _place(self, at: int) -> tuple[int, int]:
        (line, column), breaks = self._start, self._text.count("\n", 0, at)
        return line + breaks, at - self._text.rfind("\n", 0, at) if breaks else column + at

    def _invalid(self, reason: str, at: int) -> UserError:
        line, column = self._place(at)
        return UserError(
            f"{self._path}, line {line} is not valid JSON ({reason}: column {column}). Mend it. "
            "Only a file named .json may spread one value over several lines."
        )


def _row(value: Any, where: str) -> Row:
    if value is None or isinstance(value, str):
        return Row({"text": value}, where)
    if not isinstance(value, dict):
        raise UserError(
            f"{where} is not a row. Write each row as a JSON object, "
            'such as {"text": "…"}, on a line of its own or in the list of a .json file.'
        )
    level: Any = value.values()
    for _ in range(limits.DEEPEST_JSON):
        if not (nested := [each for each in level if isinstance(each, (dict, list))]):
            return Row(value, where)
        level = chain.from_iterable(x.values() if isinstance(x, dict) else x for x in nested)
    raise _too_deep(where)


def _too_deep(where: str) -> UserError:
    return UserError(
        f"{where} is nested too deeply: the limit is {limits.DEEPEST_JSON} levels. "
        "Export only the fields that are needed."
    )
