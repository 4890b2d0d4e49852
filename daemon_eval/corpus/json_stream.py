"""Reading a JSON file one value at a time. The `json` module does the parsing.

`ijson` cannot take this module's place. It refuses the NaN that Python writes, its fast backend
turns half a character into "?", and its errors name no line.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from daemon_eval.util import limits
from daemon_eval.util.errors import UserError

_BLOCK_CHARACTERS = 1 << 20
_LONGEST_LITERAL = 16  # Neither -Infinity nor an escaped emoji has more characters.
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # Files that were joined keep their byte-order marks.
_decode = json.JSONDecoder().raw_decode


class JsonStream:
    """Gives the `json` module one value at a time, since it cannot read part of a file."""

    def __init__(self, file: TextIO, path: Path, line: int = 1) -> None:
        self._file, self._path = file, path
        self._text, self._at = "", 0
        self._start = (line, 1)  # `_text` starts at this line and column.

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end of the file."""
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
        """Yield the items of the list that comes next, if one does."""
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
                raise too_deep(self._where) from error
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
        """Double what is held of a long value, so that it is not parsed again many times."""
        kept, self._start = self._text[self._at :], self._place(self._at)
        wanted = max(_BLOCK_CHARACTERS, len(kept))
        more = self._file.read(min(wanted, limits.LONGEST_ROW + 1 - len(kept)))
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


def too_deep(where: str) -> UserError:
    return UserError(
        f"{where} is nested too deeply: the limit is {limits.DEEPEST_JSON} levels. "
        "Export only the fields that are needed."
    )
