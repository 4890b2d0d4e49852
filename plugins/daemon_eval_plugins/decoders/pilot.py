"""Finding the proposal's temperature from a small sample."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from daemon_eval import energy

_COLDEST, _HOTTEST, _STRIDE = 30, 200, 10  # in hundredths
# Heavier than the final fit's, or so few prompts would seem to meet every target anywhere.
_RIDGE = 0.1


def find_temperature(draw: Callable[[float], energy.Array], targets: energy.Array) -> float:
    """The temperature at which resampling misses the targets least.

    `draw` gives the features of half a set of candidates. It is called at 0.9 and 1.0, and a
    stride further out for as long as the best temperature is at an end.
    """

    def gaps(hundredths: int) -> energy.Array:
        return energy.gaps(draw(hundredths / 100), targets)

    drawn = {at: gaps(at) for at in (90, 100)}
    while True:
        # One yardstick for all temperatures: the least spread, since loops inflate it.
        spreads = np.array([each.std((0, 1)) for each in drawn.values()])
        yardstick = np.where(spreads > 1e-12, spreads, np.inf).min(0)
        misses = {
            at: _miss(_blend(drawn[low], drawn[high], (at - low) / _STRIDE), yardstick)
            for low, high in pairwise(sorted(drawn))
            for at in range(low, high + 1)
        }
        best = min(misses, key=lambda at: (misses[at], abs(at - 100)))
        further = {min(drawn): best - _STRIDE, max(drawn): best + _STRIDE}.get(best)
        if further is None or not _COLDEST <= further <= _HOTTEST or misses[best] == 0:
            return best / 100
        drawn[further] = gaps(further)


def _blend(colder: energy.Array, hotter: energy.Array, share: float) -> energy.Array:
    """Both halves as one set, moved to the mean and spread interpolated between them."""
    mean, spread = (
        (1 - share) * statistic(colder, axis=(0, 1)) + share * statistic(hotter, axis=(0, 1))
        for statistic in (np.mean, np.std)
    )
    halves = [(x - x.mean((0, 1))) / np.maximum(x.std((0, 1)), 1e-12) for x in (colder, hotter)]
    blended: energy.Array = mean + spread * np.concatenate(halves, axis=1)
    return blended


def _miss(gaps: energy.Array, yardstick: energy.Array) -> float:
    reached = energy.fit_sampler(gaps, np.zeros(gaps.shape[2]), _RIDGE).reached
    return round(float(np.linalg.norm(reached / yardstick)), 9)
