"""Several metrics read the same pass of a model, so its latest results are kept."""

from collections.abc import Callable, Sequence
from typing import Any

from cachetools import LRUCache, cached
from numpy.typing import NDArray

from daemon_eval import digest

_MOST_BYTES = 2**28
Arrays = Sequence[NDArray[Any]]


def remembering[Batch](read: Callable[[Batch], Arrays]) -> Callable[[Batch], Arrays]:
    """Cache a function of a whole batch. Caching single texts would change their rounding."""
    recent = LRUCache[Any, Arrays](_MOST_BYTES, lambda arrays: sum(x.nbytes for x in arrays))
    return cached(recent, key=digest)(read)
