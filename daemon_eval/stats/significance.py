"""These are the p-values of paired tests, and the correction for making many tests."""

import math
from collections.abc import Sequence

import numpy as np

from daemon_eval.energy.resample import Array

ALPHA = 0.05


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
