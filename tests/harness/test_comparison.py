"""The tests between rows are checked by simulation, on texts that correlate within documents."""

import os

import numpy as np
import pytest
from scipy.stats import binom

import tiny
from daemon_eval.harness.comparison import compare, standings
from daemon_eval.harness.metric_suite import MetricSuite

SIMULATIONS = int(os.environ.get("DAEMON_EVAL_SIMULATIONS", "150"))
PARTS = ["seq-rep-2", "tok-rep-8"]
DELTA = f"delta-ref:metrics=[{','.join(PARTS)}]"


@pytest.fixture(scope="module")
def metrics():
    return MetricSuite([*PARTS, DELTA], tiny.context())


def table(metrics, random, gaps, documents=30):
    """Rows that share their prompts' effects, and have an effect of their own in each document."""
    sizes = np.random.default_rng(0).integers(1, 12, documents)

    def clustered():
        return np.repeat(random.normal(size=documents), sizes) + random.normal(size=sum(sizes))

    shared = {part: clustered() for part in PARTS}
    human, *rows = ({p: (shared[p] + clustered() + gap) / 100 for p in PARTS} for gap in [0, *gaps])
    names = np.repeat(np.arange(documents), sizes).astype(str).tolist()
    return compare(metrics, dict(zip("abcdefghijklmnop", rows, strict=False)), human, names)


@pytest.mark.parametrize(
    ("gaps", "documents"), [((0, 0), 30), ((3, 3), 30), ((3, 3), 6), ((1, -1), 30)]
)
def test_equally_good_rows_are_seldom_called_different(metrics, gaps, documents):
    random = np.random.default_rng(1)
    tables = [table(metrics, random, gaps, documents) for _ in range(SIMULATIONS)]
    in_any_column = sum(any(each.adjusted_p <= 0.05 for each in found) for found in tables)
    uncorrected = sum(found[-1].p <= 0.05 for found in tables)  # on Δref, as a table's only column
    print(f"called different in {SIMULATIONS} tables: {in_any_column}, on Δref alone {uncorrected}")
    assert max(in_any_column, uncorrected) <= binom.ppf(0.99, SIMULATIONS, 0.05)


def test_a_real_winner_is_best_and_a_close_pair_is_tied(metrics):
    def places(gaps):
        found = table(metrics, np.random.default_rng(2), gaps)
        return standings([each for each in found if each.metric == DELTA])

    assert places([4, 0.5, -5]) == {"b": "best"}
    assert places([4, 1, 1]) == {"b": "tied", "c": "tied"}
    assert places([0, *range(5, 20)]) == {"a": "best"}  # through 360 corrections
