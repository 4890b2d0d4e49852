"""A worker's side: a context of its own, which outlives each batch, so that models load once."""

import os
import sys
import traceback
import warnings
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import ray

from daemon_eval.api.backend import Backend
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.workers.pickled_job import PickledJob
from daemon_eval.util.errors import UserError


@dataclass
class Reply:
    """A job's result or error, with its warnings and what the worker's backends depend on."""

    result: Any = None
    error: UserError | None = None
    warnings: list[str] = field(default_factory=list)
    backends: dict[tuple[str, str], object] = field(default_factory=dict)


class Worker:
    """A Ray actor that runs jobs, in the run's working folder and with its import paths."""

    def __init__(self, folder: str, import_paths: Sequence[str]) -> None:
        self._job_number = -1
        sys.path += [path for path in import_paths if path not in sys.path]
        with suppress(OSError):  # Another node may not have the folder.
            os.chdir(folder)

    @cached_property
    def context(self) -> RunContext:
        context: RunContext = ray.get(self._context_ref).open(self._find)
        return context

    def run(
        self, context_ref: list[Any], number: int, job: PickledJob, *arguments: object
    ) -> Reply:
        """Run a job. `context_ref` is in a list, so that Ray does not fetch it for each call."""
        (self._context_ref,), reply = context_ref, Reply()
        with warnings.catch_warnings(record=True) as caught:
            try:
                context = self.context
                if number != self._job_number:  # A job is kept, since it learns what fits.
                    self._job, self._job_number = job.open(self._find), number
                reply.result = self._job(*arguments)
                reply.backends = backend_dependencies(context)
            except UserError as error:
                reply.error = UserError(str(error))
                reply.error.add_note(f"On a worker:\n{traceback.format_exc()}")
        reply.warnings = [str(each.message) for each in caught]
        return reply

    def _find(self, persistent_id: tuple[Any, ...]) -> object:
        """Resolve a persistent id: an attribute of the context, or a method with its arguments."""
        name, *arguments = persistent_id
        found = getattr(self.context, name)
        return found(*arguments) if arguments else found


def backend_dependencies(
    context: RunContext, only: Container[object] | None = None
) -> dict[tuple[str, str], object]:
    """Return what each loaded backend's results depend on, by its SPEC and model."""
    found: dict[tuple[str, str], object] = {}
    for backend in context.loaded_of(Backend):  # type: ignore[type-abstract]
        key = backend.identity.label, backend.model.name
        if only is None or key in only:
            found[key] = context.shared(
                (backend_dependencies, key), partial(backend.depends_on, context)
            )
    return found
