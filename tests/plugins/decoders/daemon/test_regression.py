"""The settings of one candidate, on made-up responses whose right answer is known."""

import numpy as np
import pytest

from daemon_eval import energy
from daemon_eval_plugins.decoders.daemon.proposal_search import corners
from daemon_eval_plugins.decoders.daemon.regression import Regression


def best(respond, targets, outlier=0):
    noise, targets = np.random.default_rng(0), np.array(targets, dtype=float)
    regression = Regression(energy.Bounds(targets, targets), np.array([[-9.0, -9], [9, 9]]))
    position = np.zeros(2)
    for _ in range(3):
        for corner in position + 1.5 * corners(2):
            regression.add(corner, respond(*corner) + noise.normal(size=(48, 1, len(targets))))
        regression.features[-1] = regression.features[-1] + outlier
        position = regression.best_position(position, 4)
    return position


@pytest.mark.parametrize("outlier", [0, 30])
def test_settings_go_all_the_way_to_the_targets(outlier):
    found = best(lambda a, b: 0.3 * np.array([a + b / 3, b]), (-1.2, 0.9), outlier)
    assert found == pytest.approx([-5, 3], abs=0.6)


def test_a_miss_that_no_setting_moves_drags_none_along():
    found = best(lambda a, b: np.array([0.3 * a, 0]), (0.6, 2))
    assert found == pytest.approx([2, 0], abs=0.6)
