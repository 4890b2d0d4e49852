"""Writing files so that a reader never finds half of one, and the JSON that they hold."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, BinaryIO

from daemon_eval.util.errors import UserError
from daemon_eval.util.streams import safe_for

FORMAT = 1  # This version number is written into every stored file.

# A run or a study keeps these at the top of its folder.
_RUN_ENTRIES = {
    *("results.json", "texts.jsonl", "study.json", "report.html"),
    *("runs", "studies", "units", "keys"),
}


def write_atomically(path: Path, text: str, sync: bool = True) -> None:
    """Write text as UTF-8 through `atomic_file`, and raise `UserError` if that fails.

    A pipe or a device cannot be replaced, so it is written to directly.
    """
    with (
        explaining_write_errors(path),
        path.open("wb") if is_stream(path) else atomic_file(path, sync) as file,
    ):
        # A lone surrogate has no form in UTF-8, so it is written as its escape.
        file.write(safe_for(file, text).encode(errors="backslashreplace"))


@contextmanager
def atomic_file(path: Path, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a temporary binary file, which replaces `path` if the `with` block ends without error.

    A reader finds the old file or the whole new one, whenever the writer is stopped. Missing
    folders are made. If `path` is a link, its target is replaced.

    Args:
        path: The file to write.
        sync: Whether to wait for the disk, so that the file also survives a power failure.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def is_stream(path: Path) -> bool:
    """Tell whether the path leads to something other than a file, such as a pipe or a device."""
    return path.exists() and not path.resolve().is_file()


def check_output(path: Path) -> None:
    """Refuse a path that a user gave for output, if it is a folder or is part of a stored run."""
    target = Path(os.path.realpath(path))
    with explaining_write_errors(path):
        if target.is_dir():
            raise UserError(f"{path} is a folder. Give --out a file name.")
        # A name that is not taken yet is free, even among a run's files.
        for entry in (target, *target.parents) if target.exists() else ():
            if entry.name in _RUN_ENTRIES and _holds_run(entry.parent):
                raise UserError(
                    f"{path} belongs to the run in {entry.parent}, and would be overwritten. "
                    "Give --out another name."
                )


@contextmanager
def explaining_write_errors(place: Path | str, *others: type[Exception]) -> Iterator[None]:
    """Turn an `OSError`, or one of `others`, into the `UserError` "Cannot write PLACE: ..."."""
    expected: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except expected as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(
            f"Cannot write {place}: {reason}. Once that is mended, run the command again."
        ) from error


def _holds_run(folder: Path) -> bool:
    markers = ("units/format.json", "runs/*/texts.jsonl", "studies/*/study.json")
    is_copy = all((folder / name).exists() for name in ("results.json", "texts.jsonl"))
    return is_copy or any(any(folder.glob(marker)) for marker in markers)


def check_format(found: object, where: Path) -> None:
    """Raise `UserError` unless this release can read the format version found in a file."""
    if type(found) is not int or found < 1:
        raise UserError(f"{where} is damaged: its format, {found!r}, is no version. Make it again.")
    if found != FORMAT:
        raise UserError(
            f"{where} has format {found!r}, and this daemon-eval reads format {FORMAT}. "
            "Upgrade daemon-eval to open it."
        )


def as_plain(thing: Any) -> object:
    """Convert a dataclass or an array for the JSON encoder, and refuse anything else."""
    if is_dataclass(thing) and not isinstance(thing, type):
        fields = vars(thing)
        # JSON would keep only the text of a prompt that is a conversation.
        messages = getattr(fields.get("prompt"), "messages", None)
        return {**fields, "messages": messages} if messages else fields
    if hasattr(thing, "tolist"):
        return thing.tolist()
    raise TypeError(f"{thing!r} is not plain data")


def to_json(value: object, indent: int | None = None) -> str:
    """Encode plain data, dataclasses and arrays as JSON. NaN and infinity are refused."""
    return json.dumps(value, default=as_plain, indent=indent, allow_nan=False)
