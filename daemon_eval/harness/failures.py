"""A decoder that fails loses its own row, and the rest of the run goes on."""

import errno
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from daemon_eval.harness.system import Fittable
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
    def of(self, system: Fittable) -> Iterator[None]:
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
        raise_failures(results, self._tracebacks)


def raise_failures(results: Results | list[Results], tracebacks: Sequence[str]) -> None:
    """Raise `DecodersFailed` if any of the tables lacks a row. Each failure is named once."""
    tables = results if isinstance(results, list) else [results]
    if notes := dict.fromkeys(note for each in tables for note in failure_notes(each.failures)):
        error = DecodersFailed("\n".join(notes))
        error.results = results
        # As the cause, the tracebacks can be shown on request, and stay out of the message.
        raise error from Exception("\n".join(tracebacks))


def failure_notes(messages: Mapping[str, str]) -> list[str]:
    """Return a sentence for each system that failed, to print under the table."""
    return [f"No row for {name}: {message}" for name, message in messages.items()]
