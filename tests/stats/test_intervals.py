import numpy as np
import pytest
from scipy import stats

import tiny
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.stats.intervals import Tally

SIZES = np.random.default_rng(0).integers(1, 12, 40)
DOCUMENTS = np.repeat(np.arange(40), SIZES).astype(str).tolist()
PARTS = ["seq-rep-2", "tok-rep-8"]


def clustered(random, mean=0.0):
    """Texts that share a quarter of their variance with their document."""
    return mean + 0.05 * (
        np.repeat(random.normal(size=40), SIZES) + random.normal(0, 3**0.5, sum(SIZES))
    )


@pytest.fixture(scope="module")
def metrics():
    return MetricSuite([f"delta-ref:metrics=[{','.join(PARTS)}]"], tiny.context())


def test_with_one_text_per_document_it_is_the_t_interval():
    values = [1.0, 4.0, 2.5, 9.0, 3.0]
    found = Tally.of(values, list("abcde")).estimate(float)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_one_document_gives_no_interval_and_no_values_no_mean():
    assert Tally.of([1.0, 3.0, None], list("aab")).estimate(float).low is None
    assert Tally.of([None, None], list("ab")).estimate(float).value is None


def test_intervals_cover_on_clustered_texts():
    random = np.random.default_rng(1)
    found = [Tally.of(clustered(random), DOCUMENTS).estimate(float) for _ in range(1000)]
    covered = np.mean([each.low <= 0 <= each.high for each in found])
    print(f"covered {covered:.1%}")
    assert 0.93 <= covered <= 0.97


@pytest.mark.parametrize("truth", [0, 0.3, 3])
def test_delta_refs_interval_covers(metrics, truth):
    random, (name,), covered = np.random.default_rng(2), metrics.shown, []
    for _ in range(300):
        own, human = ({p: clustered(random, mean) for p in PARTS} for mean in (truth / 100, 0))
        found = metrics.distance(name, own, human, DOCUMENTS)
        covered.append(found.low <= truth <= found.high)
    print(f"covered {np.mean(covered):.1%}")
    assert np.mean(covered) >= 0.92


def test_the_human_floor_is_the_distance_between_fresh_human_sets(metrics):
    random = np.random.default_rng(3)
    gaps = [
        [clustered(random).mean() - clustered(random).mean() for _ in PARTS] for _ in range(2000)
    ]
    distances = 100 * np.abs(gaps).mean(1)
    floors = [
        floor
        for _ in range(10)
        for floor in metrics.human_floors(
            {p: clustered(random) for p in PARTS}, DOCUMENTS, 1
        ).values()
    ]
    assert np.mean([f.mean for f in floors]) == pytest.approx(distances.mean(), rel=0.1)
    assert np.mean([f.p95 for f in floors]) == pytest.approx(np.percentile(distances, 95), rel=0.1)
