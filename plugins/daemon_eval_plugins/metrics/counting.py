"""Counting the repeats of a whole batch at once."""

import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Repeats:
    """What every repetition metric needs of some texts, given as their words or tokens."""

    def __init__(self, texts: Sequence[Sequence[Hashable]], longest_gram: int) -> None:
        import numpy as np

        self.lengths = np.fromiter(map(len, texts), int, len(texts))
        total, names = int(self.lengths.sum()), dict[Hashable, int]()
        units = itertools.chain.from_iterable(texts)
        ids = np.fromiter(map(names.setdefault, units, itertools.count()), int, total)
        owners, bits = np.repeat(np.arange(len(texts)), self.lengths), total.bit_length()
        # Sorted by unit and then by place, each unit comes right after its last occurrence.
        keys = np.sort(ids << bits | np.arange(total))
        places = keys & (1 << bits) - 1
        is_repeat = (np.diff(keys >> bits) == 0) & (np.diff(owners[places]) == 0)
        later, earlier = places[1:][is_repeat], places[:-1][is_repeat]
        self.owners, self.distances = (x.astype(np.int32) for x in (owners[later], later - earlier))
        self.grams = {1: np.bincount(self.owners, minlength=len(texts))}

        # An n-gram can recur only where both of its shorter grams do, and those are few.
        recurs, grams = np.zeros(total, bool), np.empty(total, int)
        recurs[later] = recurs[earlier] = True
        grams[places] = np.cumsum(np.append(0, ~is_repeat))[:total]
        for n in range(2, longest_gram + 1):
            (starts,) = (recurs[:-1] & recurs[1:] & (owners[:-1] == owners[1:])).nonzero()
            if len(starts) == 0:
                break
            _, first, named, counts = np.unique(
                grams[starts] << bits | grams[starts + 1], True, True, True
            )
            self.grams[n] = np.bincount(owners[starts[first]], counts - 1, len(texts))
            recurs[:] = False
            recurs[starts], grams[starts] = counts[named] > 1, named

    def repeated_grams(self, n: int) -> "NDArray[Any]":
        """Of each text's n-grams, the share that repeat an earlier one."""
        share: NDArray[Any] = self.grams.get(n, 0) / (self.lengths - n + 1).clip(min=1)
        return share

    def repeated_within(self, window: int) -> "NDArray[Any]":
        import numpy as np

        repeats = np.bincount(self.owners[self.distances <= window], minlength=len(self.lengths))
        share: NDArray[Any] = repeats / self.lengths.clip(min=1)
        return share
