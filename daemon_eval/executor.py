"""Where batches are computed."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor:
    """This process. A subclass starts others when it needs them, and a `with` block ends them."""

    def map(
        self, job: Callable[[Item], Result], batches: Iterable[tuple[int, Item]]
    ) -> Iterator[tuple[int, Result]]:
        """Each batch's number with its result, in any order."""
        return ((number, job(batch)) for number, batch in batches)

    def least(self, measure: Callable[[], int]) -> int:
        """Of what `measure` gives in each place where batches are computed."""
        return measure()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass
