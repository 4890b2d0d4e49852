"""A clock that stands still while models load, so that no decoder is charged for loading."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_stopped_seconds = ContextVar("stopped_seconds", default=0.0)


def now() -> float:
    """Return the time in seconds, less all that was spent inside `stopped` blocks."""
    return time.perf_counter() - _stopped_seconds.get()


@contextmanager
def stopped() -> Iterator[None]:
    """Leave the enclosed work out of the time of whatever encloses it."""
    stopped_at = now()
    try:
        yield
    finally:
        _stopped_seconds.set(time.perf_counter() - stopped_at)
