"""Retrying work in smaller batches when memory runs out."""

import gc
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from daemon_eval.util.errors import UserError

# torch raises a RuntimeError, or its subclass OutOfMemoryError, in the words of each allocator.
_OOM_MESSAGE = re.compile(r"out of memory|DefaultCPUAllocator|CUBLAS_STATUS_ALLOC_FAILED")


class OomError(UserError):
    """Memory ran out where there was nothing left to split."""


class OomWarning(UserWarning):
    """Batches were made smaller. This concerns the machine, so the results do not keep it."""


@dataclass
class OomRetry:
    """A loop that halves its batches until they fit in memory, and then keeps to that size.

    Each attempt is a context manager. One that runs out of memory is followed by a smaller one::

        for attempt in retry.attempts(len(items)):
            with attempt:
                results += compute(items[attempt.start : attempt.stop])
    """

    max_size: int | None = None

    def attempts(self, total: int, group: int = 1) -> Iterator[Attempt]:
        """Yield attempts that cover `total` items. Each holds whole groups, or a part of one."""
        start = 0
        while start < total:
            size, rest_of_group = min(self.max_size or total, total - start), group - start % group
            has_whole_groups = rest_of_group == group <= size
            size = size - size % group if has_whole_groups else min(size, rest_of_group)
            yield (attempt := Attempt(self, start, start + size))
            if attempt.has_failed:
                warnings.warn("Out of memory, so going on with smaller batches.", OomWarning, 1)
                gc.collect()  # The traceback has held on to the tensors until now.
            else:
                start = attempt.stop


@dataclass
class Attempt:
    """One try at the items from `start` up to `stop`."""

    retry: OomRetry
    start: int
    stop: int
    has_failed: bool = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, OomError):
            self.retry.max_size = None  # The size was not to blame.
        elif reason := _oom_reason(error):
            if self.stop - self.start == 1:
                self.retry.max_size = None
                raise OomError(
                    "Out of memory, even for one row at a time. Free some, or use shorter "
                    f"texts, a smaller model or a narrower dtype. ({reason})"
                ) from error
            self.retry.max_size, self.has_failed = (self.stop - self.start + 1) // 2, True
        return self.has_failed


def all_at_once() -> Attempt:
    """Return a context manager for work that cannot be split, which explains a lack of memory."""
    return Attempt(OomRetry(), 0, 1)


def _oom_reason(error: BaseException | None) -> str | None:
    """Return the message of an out-of-memory error, even one that another error wraps."""
    while error is not None:
        if isinstance(error, MemoryError) or (
            isinstance(error, RuntimeError) and _OOM_MESSAGE.search(str(error))
        ):
            return str(error).partition("\n")[0] or type(error).__name__
        error = error.__cause__
    return None
