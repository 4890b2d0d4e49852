"""The paired test is McNemar's in the plain case, and is not fooled by documents or seeds."""

import numpy as np
import pytest

from daemon_eval.stats.paired import paired_z, two_sided_p


def z(own, human, prompts=None, documents=None):
    prompts = np.arange(len(own)) if prompts is None else prompts
    own, human = (np.array(side, dtype=float)[:, None] for side in (own, human))
    return paired_z(own, human, prompts, prompts if documents is None else documents)[0]


def test_it_is_mcnemars_test_for_single_texts():
    own, human = [1] * 12 + [0] * 4 + [1] * 9, [0] * 12 + [1] * 4 + [1] * 9
    assert z(own, human) == pytest.approx((12 - 4) / np.sqrt(12 + 4))
    assert z(human, human) == 0


def test_a_document_counts_once():
    assert z([1] * 40, [0] * 40, documents=np.arange(40) // 10) == pytest.approx(2)


@pytest.mark.parametrize("rate", [0.005, 0.3])
def test_many_seeds_against_one_human_text_keep_the_level(rate):
    rng, prompts = np.random.default_rng(0), np.tile(np.arange(100), 10)
    own, human = (1.0 * (rng.random((rows, 1000)) < rate) for rows in (1000, 100))
    p = two_sided_p(paired_z(own, human[prompts], prompts, prompts))
    assert np.mean(p < 0.05) < 0.07
