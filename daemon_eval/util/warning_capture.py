"""Collecting one thread's warnings, though Python's filters and hook belong to the process."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)
_lock, _restore = threading.Lock(), ExitStack()
_users = 0  # The first to start installs the hook, and the last to finish removes it.


@contextmanager
def capturing_warnings() -> Iterator[list[str]]:
    """Collect this thread's plain warnings in the list, whatever the filters. Others pass."""
    global _users
    caught: list[str] = []
    with _lock:
        if not _users:
            _restore.enter_context(warnings.catch_warnings(action="always", category=UserWarning))
            warnings.showwarning = partial(_collect, warnings.showwarning)
        _users += 1
    token = _collector.set(caught)
    try:
        yield caught
    finally:
        _collector.reset(token)
        with _lock:
            _users -= 1
            if not _users:
                _restore.close()


def is_capturing() -> bool:
    """Tell whether this thread is inside `capturing_warnings`."""
    return _collector.get() is not None


def _collect(show: Any, message: Warning | str, category: type[Warning], *place: Any) -> None:
    if (caught := _collector.get()) is None or category is not UserWarning:
        show(message, category, *place)
    elif str(message) not in caught:
        caught.append(str(message))
