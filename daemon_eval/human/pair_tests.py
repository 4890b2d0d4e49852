"""Counting each pair of systems' wins, ties and losses, and testing them against chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame

from daemon_eval.stats.significance import holm

_SMALLEST_P = 1e-10  # Below this, the Fourier transform's rounding shows.


@dataclass(frozen=True)
class PairTest:
    """The wins, ties and losses of the system `a` against `b`, and the test of their difference."""

    a: str
    b: str
    wins: int
    ties: int
    losses: int
    clusters: int
    p: float
    adjusted_p: float  # Holm's method corrects it over all the pairs.


def compare_pairs(
    outcomes: DataFrame, order: Sequence[str], second_test: Callable[[str, str], float]
) -> list[PairTest]:
    """Test each pair of systems that met, with the earlier in `order` as `a`.

    `second_test` gives another p-value from a winner and a loser, and the larger of the two counts.
    """
    places = {name: place for place, name in enumerate(order)}
    a, b = (outcomes[side].map(places).to_numpy(int) for side in "ab")
    value = outcomes["value"].to_numpy(int) * np.sign(b - a)
    ordered = DataFrame({"a": np.minimum(a, b), "b": np.maximum(a, b)})[a != b]
    value, clusters = value[a != b], outcomes["cluster"].to_numpy()[a != b]
    found = []
    for (first, second), rows in sorted(ordered.groupby(["a", "b"]).indices.items()):
        sums = np.bincount(np.unique(clusters[rows], return_inverse=True)[1], value[rows])
        wins, ties, losses = np.bincount(1 - value[rows], minlength=3).tolist()
        winner, loser = (first, second) if wins >= losses else (second, first)
        p = max(sign_flip_p(sums.astype(int)), second_test(order[winner], order[loser]))
        found.append((order[first], order[second], wins, ties, losses, len(sums), p))
    adjusted = holm([each[-1] for each in found])
    return [PairTest(*each, p) for each, p in zip(found, adjusted, strict=True)]


def sign_flip_p(sums: NDArray[Any]) -> float:
    """Return the exact two-sided p of the sign-flip test on each cluster's wins less its losses.

    With one judgment in each cluster, this is the sign test.
    """
    sizes, counts = np.unique(np.abs(sums), return_counts=True)
    length = int(sizes @ counts) + 1
    # The distribution of the positive clusters' total is a convolution, so a transform gives it.
    phases = np.exp(-2j * np.pi * np.outer(np.fft.rfftfreq(length), sizes))
    probabilities = np.fft.irfft((((1 + phases) / 2) ** counts).prod(axis=1), length)
    weaker = min(sums[sums > 0].sum(), -sums[sums < 0].sum())
    return float(np.clip(2 * probabilities[: weaker + 1].sum(), _SMALLEST_P, 1))
