"""A progress bar that appears only once the work has taken a second."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_WITHOUT_A_BAR = 1.0


@contextmanager
def bar(title: str, total: int, wanted: bool) -> Iterator[Callable[[int], object]]:
    """Show a progress bar if it is `wanted`, and yield the function that advances it."""
    if not wanted:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(None, title, total, delay=_SECONDS_WITHOUT_A_BAR, miniters=0) as shown:
        # tqdm draws only when it is updated, and a first batch may take minutes.
        reminder = threading.Timer(1.1 * _SECONDS_WITHOUT_A_BAR, shown.update, [0])
        reminder.start()
        try:
            yield shown.update
        finally:
            reminder.cancel()
