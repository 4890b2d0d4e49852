"""The folder that a training writes: a model, the record of its training, and its evaluation."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from daemon_eval.errors import UserError
from daemon_eval.storage import FORMAT, check_format, to_json, write_atomically


class Outcome:
    def __init__(self, folder: Path, source: object) -> None:
        """Refuses a folder that holds anything but a training of ours."""
        self.folder, self.file = folder, folder / "training.json"
        self.evaluation, self.checkpoints = folder / "evaluation", folder / "checkpoints"
        if (
            isinstance(source, str | Path)
            and folder.resolve() == Path(source).expanduser().resolve()
        ):
            raise UserError(f"--out {folder} is the source model. Choose a new folder.")
        if folder.is_file() or (not self.file.exists() and any(folder.glob("[!.]*"))):
            raise UserError(f"{folder} is in use, and not by `tune`. Give --out a new folder.")
        if not self.file.exists():
            self._write({})

    @contextmanager
    def claimed(self, settings: Mapping[str, Any]) -> Iterator[None]:
        """For this training alone. Weights that other settings trained are never replaced."""
        try:
            lock = FileLock(self.folder / ".lock", timeout=0).acquire()
        except Timeout as error:
            raise UserError(f"Another `tune` is writing in {self.folder}.") from error
        with lock:
            wanted, record = json.loads(to_json(settings)), self.record
            earlier = record.get("settings", wanted)
            changed = [name for name in wanted if earlier.get(name) != wanted[name]]
            if changed and ("history" in record or any(self.checkpoints.glob("*"))):
                raise UserError(
                    f"{self.folder} holds a training that differs in {', '.join(changed)}. "
                    "Give the same settings to go on with it, or a new --out."
                )
            self._write({**record, "settings": wanted})
            yield

    @property
    def record(self) -> dict[str, Any]:
        """It has a history once the model is whole."""
        try:
            record: dict[str, Any] = json.loads(self.file.read_bytes())
            check_format(record["format"], self.file)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.file} is damaged. Give --out a new folder.") from error
        return record

    def finish(self, save: Callable[[Path], None], history: Mapping[str, Any]) -> None:
        """config.json comes last, so that half a model never loads."""
        draft = self.checkpoints / "model"
        try:
            save(draft)
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "config.json"):
                shutil.rmtree(self.folder / path.name, ignore_errors=True)
                path.replace(self.folder / path.name)
        except OSError as error:
            raise UserError(
                f"Cannot write in {self.folder}: {error.strerror}. "
                "Once that is mended, run the command again."
            ) from error
        self._write({**self.record, "history": history})
        shutil.rmtree(self.checkpoints)

    def _write(self, record: Mapping[str, Any]) -> None:
        write_atomically(self.file, to_json({"format": FORMAT, **record}, indent=1))
