"""The run's side: starting workers, and handing each a batch whenever it is free."""

import copy
import itertools
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from daemon_eval.api.backend import Backend
from daemon_eval.api.decoder import Decoder
from daemon_eval.api.metric import Metric
from daemon_eval.api.model import Model
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.executor import Executor
from daemon_eval.runtime.workers import cluster
from daemon_eval.runtime.workers.pickled_job import PickledJob
from daemon_eval.runtime.workers.worker import Reply, Worker, backend_dependencies
from daemon_eval.util.errors import UserError

_TRIES = 3  # A batch is given up once its worker has died this many times.


class RayExecutor(Executor):
    """An executor whose workers stop when a `with` block ends, or when it is garbage-collected."""

    def __init__(self, context: RunContext, model: Any, count: int | None, address: str | None):
        # The run's cache is left out, since a reference cycle would keep the workers running.
        self._context, self._cache_id = replace(context, cache=BatchCache()), id(context.cache)
        self._model, self._count, self._address = model, count, address
        self._workers: list[Any] = []
        self._numbers = itertools.count()
        self._started = ExitStack()
        weakref.finalize(self, self._started.close)

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def min_across_workers(self, measure: Callable[[], int]) -> int:
        """Have every worker measure, which also makes them all load the model at the same time."""
        self._start()
        return min(self.map(lambda _: measure(), range(len(self._workers))))

    def map[Item, Result](
        self, job: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        waiting = iter(items)
        if not (first := list(itertools.islice(waiting, 1))):
            return
        self._start()
        pickled = PickledJob.of(job, {**_persistent_ids(self._context), self._cache_id: ("cache",)})
        sent = [self._context_ref], next(self._numbers), ray.put(pickled)
        waiting, idle = itertools.chain(first, waiting), list(self._workers)
        running: dict[Any, Any] = {}
        errors: list[UserError] = []
        try:
            while True:
                # After an error, the batches under way are still finished and stored.
                for item in itertools.islice(waiting, 0 if errors else len(idle)):
                    worker = idle.pop()
                    running[worker.run.remote(*sent, item)] = worker
                if not running:
                    break
                (done,), _ = ray.wait(list(running))
                idle.append(running.pop(done))
                try:
                    yield self._result(done)
                except UserError as error:
                    errors.append(error)
        finally:
            if running:  # The run was interrupted.
                self._started.close()
        if errors:
            raise errors.pop(0)

    def _result(self, done: Any) -> Any:
        try:
            reply: Reply = ray.get(done)
        except (RayActorError, OutOfMemoryError) as error:
            if getattr(error, "actor_init_failed", False):
                reason = str(error).strip().rpartition("\n")[2]
                raise UserError(
                    f"A worker cannot start. Install the same packages on every node. ({reason})"
                ) from error
            raise UserError(
                f"A worker died {_TRIES} times on one batch. If it ran out of memory, use fewer "
                "--workers, or a smaller batch, as in --backend transformers:batch-size=16."
            ) from error
        for message in reply.warnings:
            warnings.warn(message, stacklevel=1)
        if reply.error:
            raise reply.error
        for key, ours in backend_dependencies(self._context, only=reply.backends).items():
            if (theirs := reply.backends[key]) != ours:
                raise UserError(
                    f"A worker has {theirs}, but the results would be stored as those of {ours}. "
                    "Run this on a node like the workers', with the same model files, or give "
                    "--backend its device and dtype."
                )
        return reply.result

    def _start(self) -> None:
        if self._workers and ray.is_initialized():
            return
        self._started.close()
        pickled_context = PickledJob.of(self._fresh_context(), {})
        self._started.enter_context(cluster.connected(self._address))
        self._started.callback(_kill, self._workers)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        # This goes with every call, since a worker may have been restarted.
        self._context_ref = ray.put(pickled_context)
        actor: Any = ray.remote(Worker)
        for share in cluster.worker_resources(nodes, self._count):
            options = actor.options(max_restarts=-1, max_task_retries=_TRIES - 1, **share)
            self._workers.append(options.remote(str(Path.cwd()), sys.path))

    def _fresh_context(self) -> RunContext:
        """Return a worker's context, with nothing loaded and no corpus, which may be large."""
        registry = copy.copy(self._context.registry)
        registry.entries = {**registry.entries, "corpus": {}, "reporter": {}, "command": {}}
        model = Model(self._model)
        return replace(self._context, model=model, registry=registry, cache=BatchCache(), loaded={})


def _persistent_ids(context: RunContext) -> dict[int, tuple[object, ...]]:
    """Say how a worker gets its own copy of each thing that the context shares.

    The key is the thing's id. The value names an attribute, or a method and then its arguments.
    """
    methods = {Metric: "metric", Decoder: "decoder", Model: "model_named", Backend: "backend_for"}
    return {id(getattr(context, name)): (name,) for name in ("model", "registry", "loaded")} | {
        id(thing): (methods[key[0]], *key[1:])
        for key, thing in context.loaded.items()
        if isinstance(key, tuple) and key and key[0] in methods
    }


def _kill(workers: list[Any]) -> None:
    # Once Ray is shut down, a call to it would start it again, with its own defaults.
    for worker in workers if ray.is_initialized() else []:
        ray.kill(worker)
    workers.clear()
