"""Who rated which system must not decide the ranking."""

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_ind

from daemon_eval.human import rank

HEADER = "system,rating,annotator,item"


def rated(annotators, means, items=20):
    """Simulate ratings. Each annotator is given as the systems that they rate and their offset."""
    random = np.random.default_rng(0)
    return [
        (system, means[system] + offset + random.normal(0, 0.3), who, item)
        for who, (systems, offset) in enumerate(annotators)
        for system in systems
        for item in range(items)
    ]


def scores(found):
    return {each.name: each.score for each in found.systems}


@pytest.mark.parametrize(("each", "items"), [(3, 20), (1, 5), (30, 1)])
def test_one_stray_annotator_does_not_turn_systems_with_annotators_of_their_own(table, each, items):
    rows = rated([("g", 0), ("b", 0)] * each, {"g": 4.5, "b": 1.5}, items)
    rows += [("g", 1, "stray", 0), ("b", 5, "stray", 0)]
    found = rank(table(HEADER, rows))
    assert list(scores(found)) == ["g", "b"]
    assert found.judgments == len(rows)
    assert "adjusted mean" in repr(found)


def test_overlapping_subsets_are_put_on_one_scale(table):
    # The raw means would put d first, and z-scores would put c over b.
    means = {"a": 7, "b": 5, "c": 4.5, "d": 4}
    found = scores(rank(table(HEADER, rated([("ab", -2), ("abc", 0), ("cd", 3)], means))))
    assert list(found) == list(means)
    assert np.diff(list(found.values())) == pytest.approx([-2, -0.5, -0.5], abs=0.25)


def test_separate_subsets_keep_their_levels(table):
    means = {"a": 5, "b": 4, "c": 2, "d": 1}
    found = scores(rank(table(HEADER, rated([("ab", 0), ("cd", 0)] * 2, means))))
    assert found == pytest.approx(means, abs=0.2)


def test_every_pair_of_systems_equally_often_is_enough_for_z_scores(table):
    annotators = [("ab", 5), ("ac", 0), ("bc", 9)]
    found = rank(table(HEADER, rated(annotators, {"a": 3, "b": 2, "c": 1})))
    assert list(scores(found)) == ["a", "b", "c"] and "z-score  " in repr(found)


def test_systems_with_annotators_of_their_own_are_tested_over_annotators(table):
    rows = rated([("x", 1), ("x", 0), ("x", 2), ("y", 0), ("y", -1), ("y", 1.5)], {"x": 3, "y": 3})
    found = rank(table(HEADER, rows))
    means = np.reshape([row[1] for row in rows], (2, 3, -1)).mean(axis=2)
    assert found.pairs[0].wins == 20
    assert found.pairs[0].p == pytest.approx(ttest_ind(*means).pvalue, rel=0.01)
    assert all(each.low < 3 < each.high for each in found.systems)


def test_one_annotator_for_each_system_proves_nothing(table):
    ratings = table(HEADER, rated([("x", 1), ("y", 0)], {"x": 3, "y": 3}))
    spans = [("x", n, "p", "Minor" if n else "Major") for n in range(20)]
    spans += [("y", n, "q", "Major") for n in range(20)]
    for found in map(rank, (ratings, table("system,seg_id,rater,severity", spans))):
        assert list(scores(found)) == ["x", "y"]
        assert (found.pairs[0].p, found.systems[0].low) == (1, None)


def test_ratings_are_normalised_for_each_annotator(table):
    # The generous annotator saw mostly the worse system, which then has the higher raw mean.
    harsh = [("good", 3), ("good", 3), ("good", 2), ("bad", 1)]
    generous = [("good", 9), ("bad", 8), ("bad", "7,0"), ("bad", 7)]
    people = {"harsh": harsh, "generous": generous, "asleep": [("good", 1), ("bad", 1)]}
    rows = [(*rating, who) for who, own in people.items() for rating in own]
    found = rank(table("system,rating,annotator", rows))
    good, bad = found.systems
    z = np.array([0.75, 0.75, -0.25, 1.25, 0]) / np.std([3, 3, 2, 1], ddof=1)
    assert (good.name, good.score) == ("good", pytest.approx(z.mean()))
    assert (good.low, good.high) == pytest.approx(ttest_1samp(z, 0).confidence_interval())
    assert good.mean.value < bad.mean.value
    assert found.judgments == 10
