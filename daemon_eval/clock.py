"""A clock that stands still while models load, so that no decoder is charged for loading."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_loading_seconds = ContextVar("loading_seconds", default=0.0)


def now() -> float:
    return time.perf_counter() - _loading_seconds.get()


@contextmanager
def loading() -> Iterator[None]:
    """Leave the enclosed work out of every reported time."""
    stopped_at = now()
    try:
        yield
    finally:
        _loading_seconds.set(time.perf_counter() - stopped_at)
