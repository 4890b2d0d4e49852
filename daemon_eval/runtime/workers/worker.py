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
    result: Any = None
    error: UserError | None = None
    warnings: list[str] = field(default_factory=list)
    backends: dict[tuple[str, str], object] = field(default_factory=dict)


class Worker:
    def __init__(self, folder: str, import_paths: Sequence[str]) -> None:
        self._job_number = -1
        sys.path += [path for path in import_paths if path not in sys.path]
        with suppress(OSError):  # another node may not have it
            os.chdir(folder)

    @cached_property
    def context(self) -> RunContext:
        context: RunContext = ray.get(self._home).open(self._find)
        return context

    def run(self, home: list[Any], number: int, job: PickledJob, *arguments: object) -> Reply:
        """`home` holds a reference to the context's parcel, in a list so that Ray leaves it be."""
        (self._home,), reply = home, Reply()
        with warnings.catch_warnings(record=True) as caught:
            try:
                context = self.context
                if number != self._job_number:  # kept, with what it learns about memory
                    self._job, self._job_number = job.open(self._find), number
                reply.result = self._job(*arguments)
                reply.backends = backends(context)
            except UserError as error:
                reply.error = UserError(str(error))
                reply.error.add_note(f"On a worker:\n{traceback.format_exc()}")
        reply.warnings = [str(each.message) for each in caught]
        return reply

    def _find(self, stand_in: tuple[Any, ...]) -> object:
        """A stand-in names an attribute of the context, or a method and its arguments."""
        name, *arguments = stand_in
        found = getattr(self.context, name)
        return found(*arguments) if arguments else found


def backends(
    context: RunContext, only: Container[object] | None = None
) -> dict[tuple[str, str], object]:
    """What each one's results depend on, by SPEC and model."""
    found: dict[tuple[str, str], object] = {}
    for backend in context.loaded_of(Backend):  # type: ignore[type-abstract]
        key = backend.identity.label, backend.model.name
        if only is None or key in only:
            found[key] = context.shared((backends, key), partial(backend.depends_on, context))
    return found
