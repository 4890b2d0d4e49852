"""Opening a user's file, with every failure named."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from daemon_eval.errors import UserError


def format_of(path: Path) -> str:
    """The extension, in lower case, without the dot or a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.removeprefix(".")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"There is no file or folder {path}. Check the path.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {error}. Check that it is a whole, readable file of the kind "
            "that its name says."
        ) from error


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Without a byte-order mark, and with every line ending in `\\n`."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError as error:
        raise UserError(
            f"Unknown encoding {encoding!r}. Give one such as utf-8, utf-16 or cp1252."
        ) from error
    try:
        with reading(path), opener(path, "rt", encoding=codec) as file:
            yield file
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error


def wrong_encoding(path: Path, encoding: str) -> UserError:
    return UserError(
        f"{path} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding, as in "
        "files:path=FILE,encoding=cp1252 (or utf-16)."
    )
