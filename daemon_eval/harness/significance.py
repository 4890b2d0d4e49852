"""Whether one decoder really does better than another.

A difference counts only if two paired tests over whole documents both find it. The permutation
test is exact when the decoders are alike, however few the documents. The bootstrap also allows
for the noise in the human values that they are measured against.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np

from daemon_eval.energy import Array
from daemon_eval.harness.columns import Columns, Scores
from daemon_eval.harness.results import Comparison, Standing
from daemon_eval.harness.statistics import Tally, bundled

ALPHA = 0.05
_RESAMPLES = 4000
Sums = Mapping[str, Array]  # by metric: totals and counts, as observed and in each resample


def compare(
    columns: Columns,
    rows: Mapping[str, Scores],
    human: Scores | None,
    documents: Sequence[str],
    left_out: Collection[tuple[str, str]] = (),
) -> list[Comparison]:
    """Test every pair of rows on every per-text or derived column, and correct them by Holm.

    `left_out` holds each row and column that is not to be tested.
    """
    documents = bundled(documents)
    count, random = len(set(documents)), np.random.default_rng(0)
    names = [n for n in columns.shown if n in columns.per_text or (human and n in columns.parts)]
    if count < 2 or len(rows) < 2 or not names:
        return []
    # In each of these, row 0 is the data as observed.
    copies = np.vstack([np.ones(count), random.multinomial(count, [1 / count] * count, _RESAMPLES)])
    swaps = np.vstack([np.zeros(count), random.integers(2, size=(_RESAMPLES, count))])

    def sums(scores: Scores, weights: Array) -> Sums:
        return {name: Tally.of(values, documents).sums(weights) for name, values in scores.items()}

    drawn = {row: sums(scores, copies) for row, scores in rows.items()}
    given_up = {row: sums(scores, swaps) for row, scores in rows.items()}
    humans = sums(human or {}, copies)
    same_humans = {name: both[:, :1] for name, both in humans.items()}

    def swapped(own: str, other: str) -> Sums:
        return {n: x[:, :1] - given_up[own][n] + given_up[other][n] for n, x in drawn[own].items()}

    tests = []
    for name in names:
        tested = [row for row in rows if (row, name) not in left_out]
        badness = {row: columns.badness(name, drawn[row], humans) for row in tested}
        for a, b in combinations(tested, 2):
            differences = badness[a] - badness[b]
            if np.isnan(differences[0]):
                continue
            by_chance = np.subtract(
                *(columns.badness(name, swapped(*pair), same_humans) for pair in ((a, b), (b, a)))
            )
            p = max(_permutation_p(by_chance, count), _bootstrap_p(differences))
            tests.append((name, a, b, float(differences[0]), p))
    adjusted = holm([test[-1] for test in tests])
    return [Comparison(*test, own) for test, own in zip(tests, adjusted, strict=True)]


def documents_needed(tests: int) -> int:
    """With fewer, even a row that wins in every document cannot pass the correction."""
    return math.ceil(1 + math.log2(tests / ALPHA))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in adjusted]


def standings(comparisons: Sequence[Comparison]) -> dict[str, Standing]:
    """From one column's comparisons, mark the rows that lose to no other.

    Such a row is best if it beats all the others, and otherwise tied.
    """
    rows = dict.fromkeys(row for each in comparisons for row in (each.a, each.b))
    wins = [
        (each.a, each.b) if each.difference < 0 else (each.b, each.a)
        for each in comparisons
        if each.adjusted_p <= ALPHA
    ]
    beaten, counts = {loser for _, loser in wins}, Counter(winner for winner, _ in wins)
    return {r: "best" if counts[r] == len(rows) - 1 else "tied" for r in rows if r not in beaten}


def _permutation_p(differences: Array, documents: int) -> float:
    observed, others = abs(differences[0]), np.abs(differences[1:])
    as_large = ~(others < observed * (1 - 1e-9))  # a resample with no value counts against
    # Keeping every document, or swapping every one, always gives what was observed.
    return max(_tail(as_large, observed, differences[1:]), 2.0 ** (1 - documents))


def _bootstrap_p(differences: Array) -> float:
    crossed = ~(differences[1:] * np.sign(differences[0]) > 0)
    return min(1.0, 2 * _tail(crossed, abs(differences[0]), differences[1:]))


def _tail(hits: Array, distance: float, resamples: Array) -> float:
    """The share of hits. With none, a normal tail, or a large table could never pass Holm."""
    share = float(hits.sum() + 1) / (len(hits) + 1)
    if hits.any():
        return share
    return min(share, math.erfc(distance / max(float(resamples.std()), 1e-300) / math.sqrt(2)))
