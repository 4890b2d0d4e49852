"""Fitting to ranges, of which a target is the narrowest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daemon_eval.energy.fit import RIDGE, Solution, fit_sampler, solution_of
from daemon_eval.energy.resample import Array

_RIDGES = (0.1, 0.03, 0.01, 0.003)
_FIRM_RIDGE = 1e-5
_CHANGES_PER_METRIC = 8


@dataclass(frozen=True)
class Bounds:
    """On each feature's mean. Either end may be infinite."""

    low: Array
    high: Array
    firm: NDArray[np.bool_] | bool = False  # where the ridge must not cost any of the way there


def fit_within(features: Array, bounds: Bounds, ridge: float = RIDGE) -> Solution:
    """`fit_sampler`, with a bound as a target only for as long as it holds the mean back.

    That is a bound on the sign of μ. The bounds in force change one at a time, lowest index first,
    which keeps them from cycling.
    """
    low, high = bounds.low, bounds.high
    is_target, ridges = low == high, np.where(bounds.firm, min(ridge, _FIRM_RIDGE), ridge)
    sides = is_target.astype(float)  # 1 at the upper bound, −1 at the lower, 0 between
    for _ in range(_CHANGES_PER_METRIC * len(low)):
        targets = np.where(sides > 0, high, np.where(sides < 0, low, np.clip(0, low, high)))
        solution = fit_sampler(features, targets, ridges, free=sides == 0)
        if is_target.all():
            return solution
        beyond = (solution.reached > high) * 1.0 - (solution.reached < low)
        wanted = np.where(sides == 0, beyond, sides * (is_target | (sides * solution.mu >= 0)))
        if (wanted == sides).all():
            break
        first = np.argmax(wanted != sides)
        sides[first] = wanted[first]
    inside = np.clip(solution.reached, low, high)
    return solution_of(features, np.where(solution.mu == 0, inside, targets), solution.mu)


def fit_gently(features: Array, bounds: Bounds, tolerance: Array | float) -> Solution:
    """With the largest ridge that costs no target, which leaves the most to chance.

    `tolerance` is the miss that still meets a target, and half of it may be given up.
    """
    closest = fit_within(features, bounds)
    misses = np.abs(closest.miss)
    allowed = np.minimum(misses + tolerance / 2, np.where(misses <= tolerance, tolerance, np.inf))
    gentler = (fit_within(features, bounds, ridge) for ridge in _RIDGES)
    return next((each for each in gentler if (np.abs(each.miss) <= allowed).all()), closest)
