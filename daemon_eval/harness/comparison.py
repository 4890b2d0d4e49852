"""These tests decide whether one decoder really does better than another.

A difference counts only if two paired tests over whole documents both find it. The permutation
test is exact when the decoders are alike, however few the documents. The bootstrap also allows
for the noise in the human values that they are measured against. A set metric has no value
for each text to resample, so it is tested by the jackknife.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

import numpy as np

from daemon_eval.api.jackknife import Jackknife
from daemon_eval.api.metric import Metric, loss_of
from daemon_eval.energy import Array
from daemon_eval.harness.metric_suite import MetricSuite, Scores
from daemon_eval.harness.set_scores import SetScore
from daemon_eval.results.results import Comparison, Standing
from daemon_eval.runtime.context import RunContext
from daemon_eval.stats.intervals import Tally, bundled
from daemon_eval.stats.significance import (
    ALPHA,
    PairedTest,
    bootstrap_p,
    documents_needed,
    holm,
    jackknife_test,
    permutation_p,
    sample_size,
)

_RESAMPLES = 4000
# Each metric has its totals and counts, first as observed and then in each resample.
Sums = Mapping[str, Array]
# Each row has its scores for the set metrics, and so does the reference row.
Sets = Mapping[str, Mapping[str, SetScore]]
# A test is of a column and two rows.
Tests = Iterator[tuple[str, str, str, PairedTest]]


@dataclass(frozen=True)
class RankedRows:
    """The tests of one table, each row's marks by column, and a note if some could not be given."""

    comparisons: Sequence[Comparison] = ()
    standings: Mapping[str, Mapping[str, Standing]] = field(default_factory=dict)
    notes: Sequence[str] = ()


def rank(
    metrics: MetricSuite,
    rows: Mapping[str, Scores],
    human: Scores | None,
    documents: Sequence[str],
    left_out: Collection[tuple[str, str]],
    context: RunContext,
    sets: Sets | None = None,
) -> RankedRows:
    """Run `compare`, and mark the best rows. The tests are stored, since a sweep has many."""
    signatures = {name: context.signature(metric) for name, metric in metrics.metrics.items()}
    inputs = [signatures, list(metrics.shown), rows, human, documents, sorted(left_out), sets]
    test = partial(compare, metrics, rows, human, documents, left_out, sets)
    comparisons = [Comparison(**each) for each in context.stored("comparisons", inputs, test)]
    sizes = Counter(_family(each.metric, metrics) for each in comparisons)
    hopeless = {name for name in sizes if documents_needed(sizes[name]) > len(set(documents))}
    comparisons = [each for each in comparisons if _family(each.metric, metrics) not in hopeless]
    notes = []
    if hopeless:
        needed = documents_needed(max(sizes.values()))
        scope = "Some columns have no marks" if comparisons else "No row is marked"
        notes.append(f"{scope}: it takes {needed} documents to tell the rows apart.")
    by_row = defaultdict[str, dict[str, Standing]](dict)
    for name in (name for name in metrics.shown if metrics.is_ranked(name, human)):
        for row, mark in standings([each for each in comparisons if each.metric == name]).items():
            by_row[row][name] = mark
    return RankedRows(comparisons, by_row, notes)


def compare(
    metrics: MetricSuite,
    rows: Mapping[str, Scores],
    human: Scores | None,
    documents: Sequence[str],
    left_out: Collection[tuple[str, str]] = (),
    sets: Sets | None = None,
) -> list[Comparison]:
    """Test every pair of rows in every column that can be tested, and correct the tests by Holm.

    `left_out` holds each row and column that is not to be tested.
    """
    families = defaultdict[str, list[tuple[str, str, str, PairedTest]]](list)
    for test in (
        *_tests_of_sets(metrics, sets or {}, left_out),
        *_tests_of_means(metrics, rows, human, documents, left_out),
    ):
        families[_family(test[0], metrics)].append(test)
    return [
        Comparison(name, a, b, *test[:2], adjusted, sample_size(test.z, len(documents), len(tests)))
        for tests in families.values()
        for (name, a, b, test), adjusted in zip(tests, holm([x[-1].p for x in tests]), strict=True)
    ]


def _family(column: str, metrics: MetricSuite) -> str:
    """Name the tests that are corrected together. Adding a column must not change the verdict."""
    role = metrics.shown[column].role
    return column if role in ("nearness", "accuracy") else f"{role} columns"


def _tests_of_sets(
    metrics: MetricSuite, sets: Sets, left_out: Collection[tuple[str, str]]
) -> Tests:
    for name, metric in metrics.shown.items():
        measured = {row: own[name].jackknives for row, own in sets.items() if name in own}
        human = measured.pop("reference", {})
        losses = {
            row: {way: _loss(metric, figure, human.get(way)) for way, figure in ways.items()}
            for row, ways in measured.items()
            if ways and (row, name) not in left_out
        }
        for a, b in combinations(losses, 2):
            yield name, a, b, jackknife_test(losses[a], losses[b])


def _loss(metric: Metric, own: Jackknife, human: Jackknife | None) -> Jackknife:
    """Convert a jackknife's figures so that lower is better."""
    without = {
        name: loss_of(metric, figure, human and human.without.get(name, human.value))
        for name, figure in own.without.items()
    }
    return Jackknife(loss_of(metric, own.value, human and human.value), without)


def _tests_of_means(
    metrics: MetricSuite,
    rows: Mapping[str, Scores],
    human: Scores | None,
    documents: Sequence[str],
    left_out: Collection[tuple[str, str]],
) -> Tests:
    documents = bundled(documents)
    count, random = len(set(documents)), np.random.default_rng(0)
    names = [n for n in metrics.shown if n in metrics.per_text or (human and n in metrics.parts)]
    if count < 2 or len(rows) < 2 or not names:
        return
    # `copies` is for the bootstrap, `swaps` for the permutations. Row 0 is the data as observed.
    copies = np.vstack([np.ones(count), random.multinomial(count, [1 / count] * count, _RESAMPLES)])
    swaps = np.vstack([np.zeros(count), random.integers(2, size=(_RESAMPLES, count))])

    def sums(scores: Scores, weights: Array) -> Sums:
        return {name: Tally.of(values, documents).sums(weights) for name, values in scores.items()}

    resampled = {row: sums(scores, copies) for row, scores in rows.items()}
    swapped_out = {row: sums(scores, swaps) for row, scores in rows.items()}
    resampled_human = sums(human or {}, copies)
    observed_human = {name: both[:, :1] for name, both in resampled_human.items()}

    def swapped(own: str, other: str) -> Sums:
        return {
            n: x[:, :1] - swapped_out[own][n] + swapped_out[other][n]
            for n, x in resampled[own].items()
        }

    for name in names:
        tested = [row for row in rows if (row, name) not in left_out]
        loss = {row: metrics.loss(name, resampled[row], resampled_human) for row in tested}
        for a, b in combinations(tested, 2):
            differences = loss[a] - loss[b]
            if np.isnan(differences[0]):
                continue
            by_chance = np.subtract(
                *(metrics.loss(name, swapped(*pair), observed_human) for pair in ((a, b), (b, a)))
            )
            p = max(permutation_p(by_chance, count), bootstrap_p(differences))
            z = abs(differences[0]) / max(np.nanstd(differences), 1e-12)
            yield name, a, b, PairedTest(float(differences[0]), p, float(z))


def standings(comparisons: Sequence[Comparison]) -> dict[str, Standing]:
    """Mark the rows that lose to no other in one column's comparisons.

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
