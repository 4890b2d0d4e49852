"""Fitting μ where a metric's mean may lie in a range, and choosing the ridge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daemon_eval.energy.fit import RIDGE, Solution, fit_sampler, solution_of
from daemon_eval.energy.resample import Array, means

_RIDGES = (0.1, 0.03, 0.01, 0.003)
_STRICT_RIDGE = 1e-5
_CHANGES_PER_METRIC = 8


@dataclass(frozen=True)
class Bounds:
    """The range in which each feature's mean should lie. Equal ends make it a target.

    Attributes:
        low: The least mean of each feature, which may be −infinity.
        high: The greatest mean of each feature, which may be infinity.
        strict: A mask of the features that get almost no ridge, and so are met almost exactly.
    """

    low: Array
    high: Array
    strict: NDArray[np.bool_] | bool = False


def fit_within(features: Array, bounds: Bounds, ridge: float = RIDGE) -> Solution:
    """Find the μ with which resampling keeps each metric's mean within its bounds.

    This is an active-set method around `fit_sampler`: a bound is a target only while it holds the
    mean back. The active bounds change one at a time, lowest index first, so they do not cycle.

    Args:
        features: The candidates' features, as [prompts, candidates, metrics].
        bounds: The range of each metric's mean.
        ridge: The penalty on the standardised μ.
    """
    low, high = bounds.low, bounds.high
    is_target, ridges = low == high, np.where(bounds.strict, min(ridge, _STRICT_RIDGE), ridge)
    sides = is_target.astype(float)  # A side is 1 at the upper bound, −1 at the lower, else 0.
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


def fit_nothing(features: Array, bounds: Bounds) -> Solution:
    """Return what a μ of 0 reaches, which is all that one candidate for each prompt can.

    Args:
        features: The candidates' features, as [prompts, candidates, metrics].
        bounds: The range of each metric's mean.
    """
    targets = np.clip(means(features), bounds.low, bounds.high)
    return solution_of(features, targets, np.zeros(len(targets)))


def fit_largest_ridge(features: Array, bounds: Bounds, tolerance: Array | float) -> Solution:
    """Fit with the largest ridge that loses no target, which leaves the most to chance.

    Args:
        features: The candidates' features, as [prompts, candidates, metrics].
        bounds: The range of each metric's mean.
        tolerance: The miss that still meets a target, in standard deviations. The ridge may add
            half of it to any miss.
    """
    closest = fit_within(features, bounds)
    misses = np.abs(closest.miss)
    allowed = np.minimum(misses + tolerance / 2, np.where(misses <= tolerance, tolerance, np.inf))
    regularised = (fit_within(features, bounds, ridge) for ridge in _RIDGES)
    return next((each for each in regularised if (np.abs(each.miss) <= allowed).all()), closest)
