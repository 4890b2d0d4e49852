"""Work units: batches whose results are stored under a hash of their inputs."""

import json
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar

from daemon_eval import clock
from daemon_eval.digest import digest
from daemon_eval.errors import UserError

FORMAT = 1
Item = TypeVar("Item")


def write_atomically(path: Path, text: str) -> None:
    """A reader finds the whole file or none of it, whenever the writer is stopped."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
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
    if found != FORMAT:
        raise UserError(
            f"{where} has format {found!r}, and this daemon-eval reads format {FORMAT}. "
            "Upgrade daemon-eval to open it."
        )


def to_json(value: object, indent: int | None = None) -> str:
    def plain(thing: Any) -> object:
        if is_dataclass(thing) and not isinstance(thing, type):
            return vars(thing)
        if hasattr(thing, "tolist"):
            return thing.tolist()
        raise TypeError(f"{thing!r} is not plain data")

    return json.dumps(value, default=plain, indent=indent, allow_nan=False)


class Work:
    """Results pass through JSON whether or not they are stored, so resuming changes nothing."""

    def __init__(self, folder: Path | None = None, progress: bool = False) -> None:
        self.folder, self.progress = folder, progress
        self.seconds = 0.0  # what the units used so far took when they were computed
        self._in_memory: dict[str, str] = {}
        if folder:
            marker = folder / "units" / "format.json"
            if marker.exists():
                check_format(json.loads(marker.read_bytes())["format"], folder)
            else:
                write_atomically(marker, to_json({"format": FORMAT}))

    def once(self, stage: str, inputs: object, compute: Callable[[], object]) -> Any:
        key = digest(stage, to_json(inputs))
        path = self.folder / "units" / stage / f"{key}.json" if self.folder else None
        before = self.seconds
        if path and path.exists():
            stored = path.read_text(encoding="utf-8")
        elif key in self._in_memory:
            stored = self._in_memory[key]
        else:
            started = clock.now()
            result = compute()
            # Inner units may come from an earlier process, and then their time is not on the clock.
            seconds = max(clock.now() - started, self.seconds - before)
            stored = to_json({"seconds": seconds, "result": result})
            if path:
                write_atomically(path, stored)
            else:
                self._in_memory[key] = stored
        try:
            unit = json.loads(stored)
        except ValueError as error:
            raise UserError(f"{path} is damaged. Delete it, and it is computed again.") from error
        self.seconds = before + unit["seconds"]
        return unit["result"]

    def map(
        self,
        stage: str,
        title: str,
        inputs: object,
        items: Sequence[Item],
        batch_size: Callable[[], int],
        compute: Callable[[Sequence[Item]], Sequence[object]],
    ) -> list[Any]:
        """A result for each item. The batch size is stored too, so a rerun has the same units."""
        from tqdm.auto import tqdm

        size = self.once("plan", [stage, inputs, items], batch_size)
        results: list[Any] = []
        # Scores and likelihoods are mostly quick, and then show no bar.
        delay = 0 if stage in ("generations", "candidates") else 1
        with tqdm(None, title, len(items), delay=delay, disable=not self.progress) as bar:
            for first in range(0, len(items), size):
                batch = items[first : first + size]
                results += self.once(stage, [inputs, batch], lambda b=batch: compute(b))  # type: ignore[misc]
                bar.update(len(batch))
        return results
