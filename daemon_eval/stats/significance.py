"""These are the p-values of paired tests, and the correction for making many tests."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from daemon_eval.api.jackknife import Jackknife
from daemon_eval.energy.resample import Array
from daemon_eval.stats.intervals import standard_error

ALPHA = 0.05
_POWER = 0.8


class PairedTest(NamedTuple):
    """A difference between two rows, with its p-value and its size in standard errors.

    `z` is 0 where no amount of data is expected to make the difference significant.
    """

    difference: float
    p: float
    z: float


def jackknife_test(one: Mapping[str, Jackknife], other: Mapping[str, Jackknife]) -> PairedTest:
    """Test a difference that must hold, with one sign, under every way of measuring it.

    The largest of the ways' p-values is valid for that claim (an intersection-union test).
    """
    from scipy.special import stdtr

    differences, errors, documents = [], [], 0
    for way, a in one.items():
        b, names = other[way], dict.fromkeys([*a.without, *other[way].without])
        without = [a.without.get(name, a.value) - b.without.get(name, b.value) for name in names]
        differences.append(a.value - b.value)
        errors.append(standard_error(np.array(without)) if len(names) > 1 else math.inf)
        documents = max(1, min(len(a.without), len(b.without)))
    mean = float(np.mean(differences))
    z = np.sign(mean) * np.array(differences) / np.maximum(errors, 1e-12)
    p = 2 * float(stdtr(max(documents - 1, 1), -abs(z.min())))
    if z.min() <= 0:
        # One way orders the rows otherwise. If that may be chance, the mean is the best guess.
        return PairedTest(mean, 1.0, abs(mean) / max(*errors, 1e-12) if p > ALPHA else 0.0)
    # Few documents cannot show more than a sign test would, however well they agree.
    return PairedTest(mean, max(p, 2.0 ** (1 - documents)), float(z.min()))


def sample_size(z: float, size: int, tests: int) -> int | None:
    """Return the size at which a gap of `z` standard errors passes Holm four times in five."""
    from scipy.special import ndtri

    if not z > 1e-6:
        return None
    return math.ceil(size * (float(ndtri(1 - ALPHA / tests / 2) + ndtri(_POWER)) / z) ** 2)


def documents_needed(tests: int) -> int:
    """Return the fewest documents with which a row that wins in all passes the correction."""
    return math.ceil(1 + math.log2(tests / ALPHA))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for the number of tests, by Holm's step-down method."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in adjusted]


def permutation_p(differences: Array, documents: int) -> float:
    """Return a two-sided p-value. The first difference is observed, and the rest permuted."""
    observed, others = abs(differences[0]), np.abs(differences[1:])
    as_large = ~(others < observed * (1 - 1e-9))  # A resample with no value counts as large.
    # Keeping every document, or swapping every one, always gives what was observed.
    return max(_tail(as_large, observed, differences[1:]), 2.0 ** (1 - documents))


def bootstrap_p(differences: Array) -> float:
    """Return a two-sided p-value. The first difference is observed, and the rest resampled."""
    crossed = ~(differences[1:] * np.sign(differences[0]) > 0)
    return min(1.0, 2 * _tail(crossed, abs(differences[0]), differences[1:]))


def _tail(hits: Array, distance: float, resamples: Array) -> float:
    """Return the share of hits, or with none a normal tail, so that large tables can pass Holm."""
    share = float(hits.sum() + 1) / (len(hits) + 1)
    if hits.any():
        return share
    return min(share, math.erfc(distance / max(float(resamples.std()), 1e-300) / math.sqrt(2)))
