"""Going on in smaller pieces when memory runs out."""

import gc
import re
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

from daemon_eval.errors import UserError

# torch raises a RuntimeError, or its subclass OutOfMemoryError, in the words of each allocator.
_ALLOCATOR_SAYS = re.compile(r"out of memory|DefaultCPUAllocator|CUBLAS_STATUS_ALLOC_FAILED")
Item = TypeVar("Item")
Result = TypeVar("Result")


class NothingFits(UserError):
    """Memory ran out where there was nothing left to split."""


class SmallerBatches(UserWarning):
    """A warning about the machine and not about a figure, so it is not kept with the results."""


class Shrinking:
    """Halves the pieces until they fit, and keeps to that size from then on."""

    def __init__(self) -> None:
        self.most: int | None = None

    def map(
        self, items: Sequence[Item], compute: Callable[[Sequence[Item]], Sequence[Result]]
    ) -> list[Result]:
        results: list[Result] = []
        while items:
            piece = items[: self.most]
            try:
                results += compute(piece)
                items = items[len(piece) :]
                continue
            except NothingFits:
                self.most = None  # the size was not to blame
                raise
            except Exception as error:
                if not (reason := _lack_of_memory(error)):
                    raise
                if len(piece) == 1:
                    self.most = None
                    raise NothingFits(
                        "Out of memory, even for one row at a time. Free some, or use shorter "
                        f"texts, a smaller model or a narrower dtype. ({reason})"
                    ) from error
            self.most = (len(piece) + 1) // 2
            warnings.warn("Out of memory, so going on with smaller batches.", SmallerBatches, 1)
            gc.collect()  # only here, since the traceback held on to the tensors
        return results


def _lack_of_memory(error: BaseException | None) -> str | None:
    """Looks at the causes too, since an error that blames a plugin wraps the plugin's own."""
    while error is not None:
        if isinstance(error, MemoryError) or (
            isinstance(error, RuntimeError) and _ALLOCATOR_SAYS.search(str(error))
        ):
            return str(error).partition("\n")[0] or type(error).__name__
        error = error.__cause__
    return None
