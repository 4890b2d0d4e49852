"""Printing to standard output, which may be a terminal, a file or a pipe."""

import re
import sys
from io import TextIOWrapper
from typing import IO, Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that no text can drive the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def safe_for(stream: IO[Any], text: str) -> str:
    """Spell out the text's control characters if the stream is a terminal."""
    return printable(text.replace("\r\n", "\n")) if stream.isatty() else text


def show(text: object) -> None:
    """Print anything that may hold a user's or a model's text."""
    print(safe_for(sys.stdout, str(text)), flush=True)


def configure_stdout() -> None:
    """Write redirected output as UTF-8, like our files. A terminal keeps its own encoding."""
    if not isinstance(sys.stdout, TextIOWrapper):
        return
    if sys.stdout.isatty():
        sys.stdout.reconfigure(errors="backslashreplace")
    else:
        # A CSV has its own line ends, which Windows would otherwise double.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
