"""The folder that a training writes: a model, the record of its training, and its evaluation."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from daemon_eval.api.training_record import RECORD, training_record
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import FORMAT, explaining_write_errors, to_json, write_atomically


def writing_in(folder: str | Path) -> AbstractContextManager[None]:
    """Turn a failure to write in the folder into a `UserError`. torch raises a `RuntimeError`."""
    return explaining_write_errors(f"in {folder}", SafetensorError, RuntimeError)


class ModelFolder:
    """The `--out` of `tune`. Creating this raises `UserError` if other files are in the way."""

    def __init__(self, folder: Path, source: object) -> None:
        self.folder, self.evaluation = folder, folder / "evaluation"
        self.checkpoints = folder / "checkpoints"
        self.draft = self.checkpoints / "model"
        is_named = isinstance(source, str | Path)
        if is_named and folder.resolve() == Path(str(source)).expanduser().resolve():
            raise UserError(f"--out {folder} is the source model. Choose a new folder.")
        self._check_free()

    @property
    def record(self) -> dict[str, Any]:
        """The contents of training.json."""
        return training_record(self.folder)

    @contextmanager
    def locked(
        self, settings: Mapping[str, Any], aims: Sequence[str], documents: Sequence[str]
    ) -> Iterator[None]:
        """Lock the folder and record the settings. Refuse it if other settings trained it."""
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
            self._update(settings=wanted, aims=aims, documents=documents)
            yield
            shutil.rmtree(self.checkpoints, ignore_errors=True)

    def finish(self, save: Callable[[Path], None], history: Mapping[str, Any]) -> None:
        """Save the model and its history. config.json comes last, so half a model never loads."""
        self._check_free()
        with writing_in(self.folder):
            save(self.draft)
            for path in sorted(self.draft.iterdir(), key=lambda path: path.name == "config.json"):
                shutil.rmtree(self.folder / path.name, ignore_errors=True)
                path.replace(self.folder / path.name)
        self._update(history=history)

    def _check_free(self) -> None:
        """Refuse a folder that holds files which no training of ours put there."""
        record = self.record
        if "history" in record or (record and self.draft.exists()):
            return
        ours = {self.folder / RECORD, self.checkpoints} if record else set()
        others = set(self.folder.glob("[!.]*")) - ours - {self.evaluation}
        if others or self.folder.is_file():
            raise UserError(
                f"{min(others, default=self.folder)} is in the way. Give --out a new folder."
            )

    def _update(self, **changes: object) -> None:
        record = {"format": FORMAT, **self.record, **changes}
        write_atomically(self.folder / RECORD, to_json(record, indent=1))
