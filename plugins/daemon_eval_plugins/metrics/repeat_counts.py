"""The repeats of a whole batch of texts are counted at once, in NumPy."""

import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


class RepeatCounts:
    """The repeated units and n-grams of some texts, which are given as words or as tokens.

    Attributes:
        lengths: The number of units in each text.
        text_index: For each unit that repeats an earlier one, the index of its text.
        distances: For each such unit, how far back it last occurred.
        grams: For each n, the number of each text's n-grams that repeat an earlier one.
    """

    def __init__(self, texts: Sequence[Sequence[Hashable]], max_n: int) -> None:
        import numpy as np

        self.lengths = np.fromiter(map(len, texts), int, len(texts))
        total, unit_ids = int(self.lengths.sum()), dict[Hashable, int]()
        units = itertools.chain.from_iterable(texts)
        ids = np.fromiter(map(unit_ids.setdefault, units, itertools.count()), int, total)
        text_index, bits = np.repeat(np.arange(len(texts)), self.lengths), total.bit_length()
        # Once they are sorted by unit and position, each unit follows its last occurrence.
        keys = np.sort(ids << bits | np.arange(total))
        positions = keys & (1 << bits) - 1
        is_repeat = (np.diff(keys >> bits) == 0) & (np.diff(text_index[positions]) == 0)
        later, earlier = positions[1:][is_repeat], positions[:-1][is_repeat]
        self.text_index, self.distances = (
            x.astype(np.int32) for x in (text_index[later], later - earlier)
        )
        self.grams: dict[int, NDArray[Any]] = {
            1: np.bincount(self.text_index, minlength=len(texts))
        }

        # An n-gram can recur only where both of its shorter grams do, and those are few.
        recurs, grams = np.zeros(total, bool), np.empty(total, int)
        recurs[later] = recurs[earlier] = True
        grams[positions] = np.cumsum(np.append(0, ~is_repeat))[:total]
        for n in range(2, max_n + 1):
            (starts,) = (recurs[:-1] & recurs[1:] & (text_index[:-1] == text_index[1:])).nonzero()
            if len(starts) == 0:
                break
            _, first, gram_ids, counts = np.unique(
                grams[starts] << bits | grams[starts + 1], True, True, True
            )
            self.grams[n] = np.bincount(text_index[starts[first]], counts - 1, len(texts))
            recurs[:] = False
            recurs[starts], grams[starts] = counts[gram_ids] > 1, gram_ids

    def repeated_grams(self, n: int) -> NDArray[Any]:
        """Return the share of each text's n-grams that repeat an earlier one."""
        share: NDArray[Any] = self.grams.get(n, 0) / (self.lengths - n + 1).clip(min=1)
        return share

    def repeated_within(self, window: int) -> NDArray[Any]:
        """Return the share of each text's units that occur in the `window` units before them."""
        import numpy as np

        repeats = np.bincount(
            self.text_index[self.distances <= window], minlength=len(self.lengths)
        )
        share: NDArray[Any] = repeats / self.lengths.clip(min=1)
        return share
