"""Opening a user's file, with every failure named."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from daemon_eval.util import limits
from daemon_eval.util.errors import UserError

_BYTES_CHECKED = 200


def format_of(path: Path) -> str:
    """Return a file's extension in lower case, without the dot or a final `.gz`.

    Args:
        path: The file, which need not exist.
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix.removeprefix(".")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read the file into a `UserError` that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"There is no file or folder {path}. Check the path.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {error}. Check that it is a whole, readable file of the kind "
            "that its name says."
        ) from error


class _LimitedGzip(io.RawIOBase):
    """A gzip file that is refused as soon as it has grown more than text can."""

    def __init__(self, packed: BinaryIO, path: Path) -> None:
        self._packed, self._path, self._size = packed, path, 0
        self._file = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        self._size += count
        limits.check_expansion(self._path, self._packed.tell(), self._size)
        return count


def _unpacked(packed: BinaryIO, path: Path) -> io.BufferedReader:
    """Unpack far ahead, so that a gzip bomb is noticed before minutes go into parsing it."""
    return io.BufferedReader(_LimitedGzip(packed, path), 3 * limits.FREE_EXPANSION)


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a text file, without its byte-order mark and with every line ending in `\\n`.

    Args:
        path: The file. It is unpacked if its name ends in `.gz`.
        encoding: The encoding that the user chose. None means UTF-8, and that errors should not
            suggest `--encoding`.

    Raises:
        UserError: The file cannot be read, or is not text in that encoding.
    """
    codec = _codec(encoding or "utf-8")
    try:
        with reading(path), path.open("rb") as file:
            content = _unpacked(file, path) if path.suffix.lower() == ".gz" else file
            # UTF-16 without a byte-order mark passes for UTF-8.
            if "\0" in content.peek()[:_BYTES_CHECKED].decode(codec, "ignore"):
                raise wrong_encoding(path, encoding, ": it holds NUL characters")
            with io.TextIOWrapper(content, codec) as text:
                yield text
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error


def lines_of(file: TextIO, path: Path) -> Iterator[str]:
    """Yield a file's lines, and refuse one that is over the limit for a row before it is held.

    Args:
        file: The open file.
        path: The file's path, for the error message.
    """
    longest = limits.LONGEST_ROW
    for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
        if len(line) > longest:
            raise limits.row_too_long(f"{path}, line {number}")
        yield line


def wrong_encoding(path: Path, encoding: str | None, sign: str = "") -> UserError:
    """Return the error for a file that is not text in the expected encoding.

    Args:
        path: The file.
        encoding: The encoding, as it was given to `open_text`.
        sign: Words to add to the first sentence, such as `: it holds NUL characters`.
    """
    flag = ", or name its encoding, as in --encoding cp1252 or --encoding utf-16" * bool(encoding)
    return UserError(
        f"{path} is not {(encoding or 'utf-8').upper()} text{sign}. Save it as UTF-8{flag}."
    )


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)  # This also refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError) as error:
        raise UserError(
            f"Unknown encoding {encoding!r}. Give --encoding one such as utf-8, utf-16 or cp1252."
        ) from error
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
