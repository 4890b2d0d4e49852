"""Computing work in batches, and storing each under a hash of its inputs so that runs resume."""

import json
import math
import operator
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from daemon_eval.runtime.executor import Executor
from daemon_eval.util import clock
from daemon_eval.util.digest import digest
from daemon_eval.util.oom_retry import OomRetry, all_at_once
from daemon_eval.util.progress import bar
from daemon_eval.util.storage import FORMAT, as_plain, check_format, to_json, write_atomically
from daemon_eval.util.warning_capture import capturing_warnings, is_capturing


class _CacheEntry(NamedTuple):
    """A computed result, with its time and its warnings. Each file under `units/` holds one."""

    seconds: float
    result: Any
    warnings: Sequence[str] = ()


class _Batch(NamedTuple):
    """Some consecutive items, of which the first has the index `start`."""

    start: int
    key: str
    items: Sequence[Any]

    def is_valid_result(self, result: object) -> bool:
        return isinstance(result, list) and len(result) == len(self.items)


class BatchCache:
    """A cache of results, in a run's folder or in memory.

    Results pass through JSON whether or not they are stored, so resuming changes nothing.

    Attributes:
        folder: The run's folder. Each result is stored there as `units/STAGE/KEY.json`.
        progress: Whether to show progress bars.
        executor: What computes the batches that are missing.
        seconds: The time that the results used so far took when they were computed.
        warnings: The warnings that they gave then, each once.
    """

    def __init__(self, folder: Path | None = None, progress: bool = False) -> None:
        self.folder, self.progress = folder, progress
        self.executor = Executor()
        self.seconds = 0.0
        self.warnings: list[str] = []
        self._in_memory: dict[str, str] = {}
        self._reusable = defaultdict[str, list[tuple[list[Any], list[_CacheEntry]]]](list)
        self._recent_hashes: deque[tuple[list[Any], list[str]]] = deque(maxlen=32)
        if folder:
            marker = folder / "units" / "format.json"
            if isinstance(found := _read(marker), dict) and "format" in found:
                check_format(found["format"], folder)
            else:
                write_atomically(marker, to_json({"format": FORMAT}))

    def once(self, stage: str, inputs: object, compute: Callable[[], object]) -> Any:
        """Return the cached result for these inputs, or else call `compute` in this process."""
        with clock.stopped():
            key = digest(stage, to_json(inputs))
            if self.folder:
                entry = self._load(stage, key) or self._store(stage, key, self._computed(compute))
            else:
                if key not in self._in_memory:
                    self._in_memory[key] = to_json(self._computed(compute))
                entry = _CacheEntry(*json.loads(self._in_memory[key]))
        self.seconds += entry.seconds
        self.warn(entry.warnings)
        return entry.result

    def warn(self, messages: Sequence[str]) -> None:
        """Give each warning once, and keep it for the results."""
        for message in messages:
            if is_capturing():  # The enclosing computation keeps it, and gives it later.
                warnings.warn(message, stacklevel=1)
            elif message not in self.warnings:
                self.warnings.append(message)
                warnings.warn(message, stacklevel=1)

    def map[Item](
        self,
        stage: str,
        title: str,
        inputs: object,
        items: Sequence[Item],
        batch_size: int | Callable[[], int],
        compute: Callable[[Sequence[Item]], Sequence[object]],
        reuse: bool = False,
    ) -> list[Any]:
        """Return a result for each item, and compute only the batches that are not stored.

        Args:
            stage: A short name for this kind of work, which names its folder.
            title: The text of the progress bar.
            inputs: Plain data that holds all that the results depend on, besides the items.
            items: The items, as plain data or dataclasses.
            batch_size: The size, or a function that measures it, perhaps in another process.
            compute: A function from items to their results, which may run in another process.
            reuse: Whether to keep the results in memory for a later call, if there is no folder.
        """
        if not items:
            return []
        with clock.stopped():
            key = digest(stage, to_json(inputs))
            earlier = self._reusable[key] if reuse and not self.folder else []
            entries = next((entries for own, entries in earlier if own == list(items)), None)
            if entries is None:
                hashes = self._hashes(items) if self.folder else []
                size = self._batch_size(digest(key, "".join(hashes)), batch_size)
                batches = [
                    _Batch(at, digest(key, "".join(hashes[at : at + size])), items[at : at + size])
                    for at in range(0, len(items), size)
                ]
                found: dict[int, _CacheEntry] = {}
                with bar(title, len(items), self.progress) as advance:
                    job = partial(self._computed_batch, compute, OomRetry())
                    missing = self._missing(stage, batches, found, advance)
                    for start, entry in self.executor.map(job, missing):
                        batch = batches[start // size]
                        found[start] = self._store(stage, batch.key, entry, batch.is_valid_result)
                        advance(len(batch.items))
                entries = [found[batch.start] for batch in batches]
                earlier.append((list(items), entries))
        self.seconds += sum(entry.seconds for entry in entries)
        self.warn([message for entry in entries for message in entry.warnings])
        return [result for entry in entries for result in entry.result]

    def _missing(
        self,
        stage: str,
        batches: Sequence[_Batch],
        found: dict[int, _CacheEntry],
        advance: Callable[[int], object],
    ) -> Iterator[_Batch]:
        """Load each batch only when its turn comes, since another process may have stored it."""
        for batch in batches:
            if entry := self._load(stage, batch.key, batch.is_valid_result):
                found[batch.start] = entry
                advance(len(batch.items))
            else:
                yield batch

    def _batch_size(self, key: str, wanted: int | Callable[[], int]) -> int:
        """Return the batch size. A measured one is stored, so that a rerun has the same batches."""
        if isinstance(wanted, int):
            return wanted

        def measure() -> int:
            with all_at_once():  # Measuring may load the model, which may not fit.
                size = wanted()
            return size

        def is_a_size(found: object) -> bool:
            return isinstance(found, int) and found > 0

        if not (entry := self._load("plan", key, is_a_size)):
            entry = self._computed(partial(self.executor.min_across_workers, measure))
        return int(self._store("plan", key, entry, is_a_size).result)

    def _hashes(self, items: Sequence[object]) -> list[str]:
        """Hash each item, and remember the hashes, since every metric gets the same texts."""
        import xxhash

        for own, hashes in self._recent_hashes:
            if len(own) == len(items) and all(map(operator.is_, own, items, strict=True)):
                return hashes
        encode = json.JSONEncoder(default=as_plain).encode
        hashes = [xxhash.xxh3_128_hexdigest(encode(item).encode()) for item in items]
        self._recent_hashes.appendleft((list(items), hashes))
        return hashes

    def _computed(self, compute: Callable[[], object]) -> _CacheEntry:
        with self._measuring() as finish:
            return finish(compute())

    def _computed_batch(
        self, compute: Callable[[Sequence[Any]], Sequence[object]], retry: OomRetry, batch: _Batch
    ) -> tuple[int, _CacheEntry]:
        results: list[object] = []
        with self._measuring() as finish:
            for attempt in retry.attempts(len(batch.items)):
                with attempt:
                    results.extend(compute(batch.items[attempt.start : attempt.stop]))
            return batch.start, finish(results)

    @contextmanager
    def _measuring(self) -> Iterator[Callable[[object], _CacheEntry]]:
        """Yield a function that makes a cache entry of the enclosed work's result.

        Cached work inside it counts with the time that it took when it was first computed.
        """
        before, started = self.seconds, clock.now()

        def finish(result: object) -> _CacheEntry:
            seconds = clock.now() - started + self.seconds - before
            plain = result if _are_scores(result) else json.loads(to_json(result))
            return _CacheEntry(seconds, plain, caught)

        try:
            with capturing_warnings() as caught:
                yield finish
        finally:
            self.seconds = before

    def _load(
        self, stage: str, key: str, is_valid: Callable[[Any], bool] = lambda _: True
    ) -> _CacheEntry | None:
        """Return a stored result, or None if it is missing or damaged."""
        match self.folder and _read(self.folder / "units" / stage / f"{key}.json"):
            case {"seconds": float(seconds), "result": result, **rest} if is_valid(result):
                messages = rest.get("warnings")
                return _CacheEntry(seconds, result, messages if isinstance(messages, list) else ())
        return None

    def _store(
        self,
        stage: str,
        key: str,
        entry: _CacheEntry,
        is_valid: Callable[[Any], bool] = lambda _: True,
    ) -> _CacheEntry:
        """Store and return a result. If another process stored one first, return that instead."""
        if theirs := self._load(stage, key, is_valid):
            return theirs
        if self.folder:
            path = self.folder / "units" / stage / f"{key}.json"
            write_atomically(path, to_json(entry._asdict()), sync=False)
        return entry


def _are_scores(result: object) -> bool:
    """Tell whether a result can skip the trip through JSON, which is slower than some metrics."""
    return type(result) is list and all(
        x is None or (type(x) is float and math.isfinite(x)) for x in result
    )


def _read(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
