"""Stored files: plain JSON with a format version, written whole or not at all."""

import json
import os
import uuid
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from daemon_eval.errors import UserError

FORMAT = 1


def write_atomically(path: Path, text: str, sync: bool = True) -> None:
    """A reader finds the whole file or none of it, whenever the writer is stopped.

    With `sync`, that holds even if the power fails.
    """
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Once that is mended, run the command again."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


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
