import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

from daemon_eval.human import rank
from daemon_eval.human.pair_tests import sign_flip_p

PAIRS = "model_a,model_b,winner"


def test_copies_of_a_judgment_add_no_certainty(table):
    rows = [("x", "y", "x" if n < 14 else "y", n) for n in range(20)]
    once, often = (rank(table(f"{PAIRS},item", rows * copies)) for copies in (1, 10))
    assert once.pairs[0].p == pytest.approx(binomtest(14, 20).pvalue)
    assert often.pairs[0].p == pytest.approx(once.pairs[0].p)
    assert often.systems[0].low == pytest.approx(once.systems[0].low, rel=1e-4)
    assert rank(table(PAIRS, [row[:3] for row in rows * 10])).pairs[0].p < 1e-6


def test_the_sign_test_is_exact():
    sums = np.array([3, -1, 2, 2, 0, 4, -2, 1])
    flipped = np.array(list(itertools.product([1, -1], repeat=8))) @ sums
    assert sign_flip_p(sums) == pytest.approx(np.mean(abs(flipped) >= sums.sum()))
    assert sign_flip_p(np.zeros(3, int)) == 1
