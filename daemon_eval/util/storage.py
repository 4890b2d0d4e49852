"""Stored files: plain JSON with a format version, written whole or not at all."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TextIO

from daemon_eval.util.errors import UserError
from daemon_eval.util.streams import safe_for

FORMAT = 1

# What a run or a study keeps at the top of its folder.
_STORED = {
    *("results.json", "texts.jsonl", "study.json", "report.html"),
    *("runs", "studies", "units", "keys"),
}


def write_atomically(path: Path, text: str, sync: bool = True) -> None:
    """A reader finds the whole file or none of it, whenever the writer is stopped.

    With `sync`, that holds even if the power fails. A link stays, and its target is written.
    A pipe or a device cannot be replaced, so it is written to as it is.
    """
    with _writing(path):
        if is_stream(path):
            with _open(path) as file:
                file.write(safe_for(file, text))
        else:
            _replace(Path(os.path.realpath(path)), text, sync)


def is_stream(path: Path) -> bool:
    """Tell whether the path leads to something other than a file, such as a pipe or a device."""
    return path.exists() and not path.resolve().is_file()


def check_output(path: Path) -> None:
    """Refuse a path that a user gave for output, if it is a folder or is part of a stored run."""
    target = Path(os.path.realpath(path))
    with _writing(path):
        if target.is_dir():
            raise UserError(f"{path} is a folder. Give --out a file name.")
        # A name that is not taken yet is free, even among a run's files.
        for entry in (target, *target.parents) if target.exists() else ():
            if entry.name in _STORED and _holds_run(entry.parent):
                raise UserError(
                    f"{path} belongs to the run in {entry.parent}, and would be overwritten. "
                    "Give --out another name."
                )


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Once that is mended, run the command again."
        ) from error


def _holds_run(folder: Path) -> bool:
    markers = ("units/format.json", "runs/*/texts.jsonl", "studies/*/study.json")
    is_copy = all((folder / name).exists() for name in ("results.json", "texts.jsonl"))
    return is_copy or any(any(folder.glob(marker)) for marker in markers)


def _replace(target: Path, text: str, sync: bool) -> None:
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _open(draft) as file:
            file.write(text)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def _open(path: Path) -> TextIO:
    # A lone surrogate has no form in UTF-8, so it is written as its escape.
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def check_format(found: object, where: Path) -> None:
    if type(found) is not int or found < 1:
        raise UserError(f"{where} is damaged: its format, {found!r}, is no version. Make it again.")
    if found != FORMAT:
        raise UserError(
            f"{where} has format {found!r}, and this daemon-eval reads format {FORMAT}. "
            "Upgrade daemon-eval to open it."
        )


def as_plain(thing: Any) -> object:
    if is_dataclass(thing) and not isinstance(thing, type):
        return vars(thing)
    if hasattr(thing, "tolist"):
        return thing.tolist()
    raise TypeError(f"{thing!r} is not plain data")


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=as_plain, indent=indent, allow_nan=False)
