"""Work units: batches whose results are stored under a hash of their inputs."""

import json
import math
import operator
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from daemon_eval.runtime.executor import Executor
from daemon_eval.util import clock
from daemon_eval.util.digest import digest
from daemon_eval.util.oom_retry import OomRetry, all_at_once
from daemon_eval.util.progress import bar
from daemon_eval.util.storage import FORMAT, as_plain, check_format, to_json, write_atomically

Item = TypeVar("Item")


class _Unit(NamedTuple):
    seconds: float
    result: Any
    warnings: Sequence[str] = ()


class _Batch(NamedTuple):
    start: int  # the place of its first item
    key: str
    items: Sequence[Any]

    def is_answered_by(self, result: object) -> bool:
        return isinstance(result, list) and len(result) == len(self.items)


class BatchCache:
    """Results pass through JSON whether or not they are stored, so resuming changes nothing."""

    def __init__(self, folder: Path | None = None, progress: bool = False) -> None:
        self.folder, self.progress = folder, progress
        self.executor = Executor()
        self.seconds = 0.0  # what the units used so far took when they were computed
        self.warnings: list[str] = []  # those that they gave then, each once
        self._depth = 0  # the units being computed, one inside another
        self._in_memory: dict[str, str] = {}
        self._reusable = defaultdict[str, list[tuple[list[Any], list[_Unit]]]](list)
        self._hashed: deque[tuple[list[Any], list[str]]] = deque(maxlen=32)
        if folder:
            marker = folder / "units" / "format.json"
            if isinstance(found := _read(marker), dict) and "format" in found:
                check_format(found["format"], folder)
            else:
                write_atomically(marker, to_json({"format": FORMAT}))

    def once(self, stage: str, inputs: object, compute: Callable[[], object]) -> Any:
        """The result of `compute`, which runs in this process."""
        with clock.stopped():
            key = digest(stage, to_json(inputs))
            if self.folder:
                unit = self._load(stage, key) or self._store(stage, key, self._computed(compute))
            else:
                if key not in self._in_memory:
                    self._in_memory[key] = to_json(self._computed(compute))
                unit = _Unit(*json.loads(self._in_memory[key]))
        self.seconds += unit.seconds
        self.warn(unit.warnings)
        return unit.result

    def warn(self, messages: Sequence[str]) -> None:
        """Give each warning once, and keep it for the results."""
        for message in messages:
            is_new = message not in self.warnings
            if is_new and not self._depth:
                self.warnings.append(message)
            if is_new or self._depth:  # The unit around this one keeps it too.
                warnings.warn(message, stacklevel=1)

    @contextmanager
    def catching_warnings(self) -> Iterator[list[str]]:
        """Collect plain warnings in the list, whatever the caller's filters. Others pass."""
        caught: list[str] = []
        show = warnings.showwarning

        def keep(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if category is not UserWarning:
                show(message, category, *place)
            elif str(message) not in caught:
                caught.append(str(message))

        self._depth += 1
        try:
            with warnings.catch_warnings(action="always", category=UserWarning):
                warnings.showwarning = keep  # type: ignore[assignment]
                yield caught
        finally:
            self._depth -= 1

    def map(
        self,
        stage: str,
        title: str,
        inputs: object,
        items: Sequence[Item],
        batch_size: int | Callable[[], int],
        compute: Callable[[Sequence[Item]], Sequence[object]],
        reuse: bool = False,
    ) -> list[Any]:
        """A result for each item. Both functions may run in another process.

        With no folder, the results are kept for a later call only if `reuse` is set.
        """
        if not items:
            return []
        with clock.stopped():
            key = digest(stage, to_json(inputs))
            earlier = self._reusable[key] if reuse and not self.folder else []
            units = next((units for own, units in earlier if own == list(items)), None)
            if units is None:
                hashes = self._hashes(items) if self.folder else []
                size = self._batch_size(digest(key, "".join(hashes)), batch_size)
                batches = [
                    _Batch(at, digest(key, "".join(hashes[at : at + size])), items[at : at + size])
                    for at in range(0, len(items), size)
                ]
                found: dict[int, _Unit] = {}
                with bar(title, len(items), self.progress) as advance:
                    job = partial(self._computed_batch, compute, OomRetry())
                    missing = self._missing(stage, batches, found, advance)
                    for start, unit in self.executor.map(job, missing):
                        batch = batches[start // size]
                        found[start] = self._store(stage, batch.key, unit, batch.is_answered_by)
                        advance(len(batch.items))
                units = [found[batch.start] for batch in batches]
                earlier.append((list(items), units))
        self.seconds += sum(unit.seconds for unit in units)
        self.warn([message for unit in units for message in unit.warnings])
        return [result for unit in units for result in unit.result]

    def _missing(
        self,
        stage: str,
        batches: Sequence[_Batch],
        found: dict[int, _Unit],
        advance: Callable[[int], object],
    ) -> Iterator[_Batch]:
        """Look for one batch at a time, since another process may be filling the folder too."""
        for batch in batches:
            if unit := self._load(stage, batch.key, batch.is_answered_by):
                found[batch.start] = unit
                advance(len(batch.items))
            else:
                yield batch

    def _batch_size(self, key: str, wanted: int | Callable[[], int]) -> int:
        """A size that was measured is stored too, so that a rerun has the same batches."""
        if isinstance(wanted, int):
            return wanted

        def measure() -> int:
            with all_at_once():  # Measuring may load the model, which may not fit.
                size = wanted()
            return size

        def is_a_size(found: object) -> bool:
            return isinstance(found, int) and found > 0

        if not (unit := self._load("plan", key, is_a_size)):
            unit = self._computed(partial(self.executor.least, measure))
        return int(self._store("plan", key, unit, is_a_size).result)

    def _hashes(self, items: Sequence[Item]) -> list[str]:
        """One for each item. Every metric is mapped over the same texts, so they are kept."""
        import xxhash

        for own, hashes in self._hashed:
            if len(own) == len(items) and all(map(operator.is_, own, items)):
                return hashes
        encode = json.JSONEncoder(default=as_plain).encode
        hashes = [xxhash.xxh3_128_hexdigest(encode(item).encode()) for item in items]
        self._hashed.appendleft((list(items), hashes))
        return hashes

    def _computed(self, compute: Callable[[], object]) -> _Unit:
        with self._measuring() as finish:
            return finish(compute())

    def _computed_batch(
        self, compute: Callable[[Sequence[Any]], Sequence[object]], retry: OomRetry, batch: _Batch
    ) -> tuple[int, _Unit]:
        results: list[object] = []
        with self._measuring() as finish:
            for attempt in retry.attempts(len(batch.items)):
                with attempt:
                    results.extend(compute(batch.items[attempt.start : attempt.stop]))
            return batch.start, finish(results)

    @contextmanager
    def _measuring(self) -> Iterator[Callable[[object], _Unit]]:
        """Give the function that makes a unit of the enclosed work's result.

        The clock stops for inner units, which count with the time that they first took.
        """
        before, started = self.seconds, clock.now()

        def finish(result: object) -> _Unit:
            seconds = clock.now() - started + self.seconds - before
            plain = result if _are_scores(result) else json.loads(to_json(result))
            return _Unit(seconds, plain, caught)

        try:
            with self.catching_warnings() as caught:
                yield finish
        finally:
            self.seconds = before

    def _load(
        self, stage: str, key: str, is_whole: Callable[[Any], bool] = lambda _: True
    ) -> _Unit | None:
        """None for a damaged unit too, which is then computed again."""
        match self.folder and _read(self.folder / "units" / stage / f"{key}.json"):
            case {"seconds": float(seconds), "result": result, **rest} if is_whole(result):
                messages = rest.get("warnings")
                return _Unit(seconds, result, messages if isinstance(messages, list) else ())
        return None

    def _store(
        self, stage: str, key: str, unit: _Unit, is_whole: Callable[[Any], bool] = lambda _: True
    ) -> _Unit:
        """If another process got there first, its unit stands, so that both go on alike."""
        if theirs := self._load(stage, key, is_whole):
            return theirs
        if self.folder:
            path = self.folder / "units" / stage / f"{key}.json"
            write_atomically(path, to_json(unit._asdict()), sync=False)
        return unit


def _are_scores(result: object) -> bool:
    """JSON would give these back unchanged, and take longer than some metrics do."""
    return type(result) is list and all(
        x is None or (type(x) is float and math.isfinite(x)) for x in result
    )


def _read(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
