"""Going on in smaller pieces when memory runs out."""

import gc
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from daemon_eval.util.errors import UserError

# torch raises a RuntimeError, or its subclass OutOfMemoryError, in the words of each allocator.
_ALLOCATOR_SAYS = re.compile(r"out of memory|DefaultCPUAllocator|CUBLAS_STATUS_ALLOC_FAILED")


class NothingFits(UserError):
    """Memory ran out where there was nothing left to split."""


class SmallerBatches(UserWarning):
    """A warning about the machine and not about a figure, so it is not kept with the results."""


@dataclass
class OomRetry:
    """Halves the pieces of some work until they fit in memory, and then keeps to that size.

    Each piece is a context manager, and one that runs out of memory comes again as two::

        for piece in retry.pieces(len(items)):
            with piece:
                results += compute(items[piece.start : piece.stop])
    """

    most: int | None = None

    def pieces(self, total: int, group: int = 1) -> Iterator["Piece"]:
        """Cover `total` items. A piece holds whole groups of `group` items, or a part of one."""
        start = 0
        while start < total:
            size, rest_of_group = min(self.most or total, total - start), group - start % group
            is_whole = rest_of_group == group <= size
            size = size - size % group if is_whole else min(size, rest_of_group)
            yield (piece := Piece(self, start, start + size))
            if piece.has_failed:
                warnings.warn("Out of memory, so going on with smaller batches.", SmallerBatches, 1)
                gc.collect()  # The traceback has held on to the tensors until now.
            else:
                start = piece.stop


@dataclass
class Piece:
    """One try at the items from `start` up to `stop`."""

    retry: OomRetry
    start: int
    stop: int
    has_failed: bool = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, NothingFits):
            self.retry.most = None  # The size was not to blame.
        elif reason := _lack_of_memory(error):
            if self.stop - self.start == 1:
                self.retry.most = None
                raise NothingFits(
                    "Out of memory, even for one row at a time. Free some, or use shorter "
                    f"texts, a smaller model or a narrower dtype. ({reason})"
                ) from error
            self.retry.most, self.has_failed = (self.stop - self.start + 1) // 2, True
        return self.has_failed


def all_at_once() -> Piece:
    """Return a context manager for work that cannot be split, so a lack of memory is named."""
    return Piece(OomRetry(), 0, 1)


def _lack_of_memory(error: BaseException | None) -> str | None:
    """Look at the causes too, since an error that blames a plugin wraps the plugin's own."""
    while error is not None:
        if isinstance(error, MemoryError) or (
            isinstance(error, RuntimeError) and _ALLOCATOR_SAYS.search(str(error))
        ):
            return str(error).partition("\n")[0] or type(error).__name__
        error = error.__cause__
    return None
