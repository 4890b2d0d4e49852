"""The default executor, which computes batches in this process."""

from collections.abc import Callable, Iterable, Iterator


class Executor:
    """A way to compute batches. A subclass starts workers on demand, and `with` stops them."""

    def map[Item, Result](
        self, job: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield the job's result for each item, in any order."""
        return map(job, items)

    def min_across_workers(self, measure: Callable[[], int]) -> int:
        """Call `measure` in each place where batches are computed, and return the least result."""
        return measure()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass
