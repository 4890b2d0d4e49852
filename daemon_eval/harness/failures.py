"""Decoders that fail, which cost a run their own rows and no others."""

import errno
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from daemon_eval.errors import UserError
from daemon_eval.harness.results import Results


class DecodersFailed(UserError):
    """Raised once the others are done and saved. `results` is what would have been returned."""

    results: Results | list[Results]


class Failures:
    def __init__(self) -> None:
        self.messages: dict[str, str] = {}
        self.tracebacks: list[str] = []  # as text, since their frames would hold on to tensors

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise  # a full disk is no decoder's fault, and would stop the others too
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            self.messages[name] = f"{kind}{error}"
            self.tracebacks.append(traceback.format_exc())
            warnings.warn(f"{name} failed. The run goes on without it.", stacklevel=1)

    @property
    def notes(self) -> list[str]:
        return [f"No row for {name}: {message}" for name, message in self.messages.items()]


def raise_any(failures: Sequence[Failures], results: Results | list[Results]) -> None:
    if notes := dict.fromkeys(note for each in failures for note in each.notes):
        error = DecodersFailed("\n".join(notes))
        error.results = results
        # As the cause, they show in a traceback and stay out of the message.
        raise error from Exception("\n".join(t for each in failures for t in each.tracebacks))
