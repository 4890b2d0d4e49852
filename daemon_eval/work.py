"""Work units: batches whose results are stored under a hash of their inputs."""

import json
import math
import operator
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from daemon_eval import clock
from daemon_eval.digest import digest
from daemon_eval.executor import Executor
from daemon_eval.progress import bar
from daemon_eval.shrinking import Shrinking
from daemon_eval.storage import FORMAT, as_plain, check_format, to_json, write_atomically

Item = TypeVar("Item")


class _Unit(NamedTuple):
    seconds: float
    result: Any
    warnings: Sequence[str] = ()


class Work:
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
                unit = self._load(stage, key) or self._store(stage, key, self._timed(compute))
            else:
                if key not in self._in_memory:
                    self._in_memory[key] = to_json(self._timed(compute))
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
        batch_size: Callable[[], int],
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
                with bar(title, len(items), self.progress) as advance:
                    units = self._units(stage, key, items, batch_size, compute, advance)
                earlier.append((list(items), units))
        self.seconds += sum(unit.seconds for unit in units)
        self.warn([message for unit in units for message in unit.warnings])
        return [result for unit in units for result in unit.result]

    def _units(
        self,
        stage: str,
        key: str,
        items: Sequence[Item],
        batch_size: Callable[[], int],
        compute: Callable[[Sequence[Item]], Sequence[object]],
        advance: Callable[[int], object],
    ) -> list[_Unit]:
        def plan() -> int:
            # Measuring may load the model, which may not fit.
            return self.executor.least(lambda: Shrinking().map([0], lambda _: [batch_size()])[0])

        hashes = self._hashes(items) if self.folder else []
        size = self._stored_plan(digest(key, "".join(hashes)), plan) if self.folder else plan()
        batches = [items[first : first + size] for first in range(0, len(items), size)]
        keys = [digest(key, "".join(hashes[at : at + size])) for at in range(0, len(items), size)]
        units: dict[int, _Unit] = {}

        def missing() -> Iterator[tuple[int, Sequence[Item]]]:
            """Looked for one at a time, since another process may be filling the folder too."""
            for number, batch in enumerate(batches):
                if unit := self._load(stage, keys[number], _has_length(len(batch))):
                    units[number] = unit
                    advance(len(batch))
                else:
                    yield number, batch

        pieces = Shrinking()
        for number, unit in self.executor.map(
            lambda batch: self._timed(lambda: pieces.map(batch, compute)), missing()
        ):
            count = len(batches[number])
            units[number] = self._store(stage, keys[number], unit, _has_length(count))
            advance(count)
        return [units[number] for number in range(len(batches))]

    def _stored_plan(self, key: str, plan: Callable[[], int]) -> int:
        """The batch size is stored too, so a rerun has the same units."""

        def is_a_size(found: object) -> bool:
            return isinstance(found, int) and found > 0

        unit = self._load("plan", key, is_a_size)
        return int((unit or self._store("plan", key, self._timed(plan), is_a_size)).result)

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

    def _timed(self, compute: Callable[[], object]) -> _Unit:
        """The clock stops for inner units, which count with the time that they first took."""
        before, started = self.seconds, clock.now()
        try:
            with self.catching_warnings() as caught:
                result = compute()
            seconds = clock.now() - started + self.seconds - before
        finally:
            self.seconds = before
        plain = result if _are_scores(result) else json.loads(to_json(result))
        return _Unit(seconds, plain, caught)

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


def _has_length(count: int) -> Callable[[object], bool]:
    return lambda found: isinstance(found, list) and len(found) == count


def _read(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
