"""Decoders that fail, which cost a run their own rows and no others."""

import errno
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from daemon_eval.harness.system import System
from daemon_eval.results.results import Results
from daemon_eval.util.errors import UserError


class DecodersFailed(UserError):
    """Some decoders failed. It is raised once the other rows are finished and saved.

    Attributes:
        results: What the call would have returned, without the failed rows.
    """

    results: Results | list[Results]


class Failures:
    """The errors of one table's systems."""

    def __init__(self) -> None:
        self.messages: dict[str, str] = {}
        self._tracebacks: list[str] = []  # They are text, since frames would hold on to tensors.

    @contextmanager
    def of(self, system: System) -> Iterator[None]:
        """Record an error of the enclosed work against the system, and go on."""
        try:
            yield
        except Exception as error:
            # A full disk is no decoder's fault, and would stop the others too.
            is_disk = getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            if is_disk or not system.may_fail:
                raise
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            self.messages[system.name] = f"{kind}{error}"
            self._tracebacks.append(traceback.format_exc())
            warnings.warn(f"{system.name} failed. The run goes on without it.", stacklevel=1)

    def raise_any(self, results: Results) -> None:
        """Raise `DecodersFailed` with the results, if any system failed."""
        if self.messages:
            error = DecodersFailed("\n".join(failure_notes(self.messages)))
            error.results = results
            # As the cause, the tracebacks can be shown on request, and stay out of the message.
            raise error from Exception("\n".join(self._tracebacks))


def failure_notes(messages: Mapping[str, str]) -> list[str]:
    return [f"No row for {name}: {message}" for name, message in messages.items()]
