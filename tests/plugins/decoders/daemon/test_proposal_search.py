"""The search for the proposal, on made-up responses whose right answer is known."""

import numpy as np
import pytest

from daemon_eval import energy
from daemon_eval_plugins.decoders.daemon import proposal_search

LIMITS = np.array([[-24.0, -4], [14, 4]])


def search(respond, targets, jumps=(0.0, 0.0), candidates=4, limits=LIMITS):
    noise, rounds = np.random.default_rng(0), []

    def draw(number, positions):
        rounds.append(number)
        means = np.array([respond(*position) for position in positions])
        return means + noise.normal(size=(64, *means.shape))

    bounds = energy.Bounds(*[np.array(targets, dtype=float)] * 2)
    return proposal_search.search(draw, 6, limits, np.array(jumps), bounds, candidates)[0], len(
        rounds
    )


@pytest.mark.parametrize("candidates", [2, 4, 8])
@pytest.mark.parametrize("best", [(-9, 2), (-1.5, -2), (5, 0)])
def test_settings_are_found_in_either_direction_and_stop_short_of_the_targets(best, candidates):
    position, _ = search(
        lambda a, b: (a + b / 3, b), (best[0] + best[1] / 3, best[1]), candidates=candidates
    )
    assert position == pytest.approx(best, abs=1.5)
    assert np.linalg.norm(position) < np.linalg.norm(best)  # resampling does the rest


def test_a_model_that_is_on_target_is_left_alone_after_one_round():
    position, rounds = search(lambda a, b: (a, b), (0, 0))
    assert position == pytest.approx([0, 0], abs=0.2) and rounds == 1


@pytest.mark.parametrize("jumps", [(0.0, 0.0), (0.0, 4.0)])
def test_a_metric_that_no_setting_moves_does_not_drag_them_about(jumps):
    position, _ = search(lambda a, b: (a, 0), (-2, 5), jumps)
    assert position == pytest.approx([-2, 0], abs=0.6)


def test_a_target_past_a_plateau_is_found():
    position, _ = search(lambda a, b: (a, -3 * max(b - 2, 0)), (0, -4), jumps=(0.0, 4.0))
    assert position == pytest.approx([0, 3.2], abs=0.6)


def test_a_jump_onto_a_second_plateau_is_not_taken_back():
    position, _ = search(lambda a, b: (a, -4 * (b > 2.7)), (0, -4), (0.0, 5.0), limits=4 * LIMITS)
    assert position[1] > 2.7


@pytest.mark.parametrize("level", [-3.0, np.nan])
def test_a_jump_gets_no_credit_for_another_settings_effect_or_for_empty_texts(level):
    noise = np.random.default_rng(0).normal(size=(2, 64, 4, 1))
    earlier = proposal_search.ResponseSurface(50 + noise[0], np.zeros((4, 2)), np.zeros((2, 1)))
    later = proposal_search.ResponseSurface(
        50 + level + noise[1], np.tile([3.0, 5], (4, 1)), np.array([[-1.0], [0]])
    )
    assert later.with_secants(earlier, np.array([0, 5.0])).slopes.tolist() == [[-1], [0]]


def test_a_long_plateau_is_crossed_though_another_metric_stays_stuck():
    def draw(number, positions):
        means = np.array([(-2 * max(end - 8, 0), 0) for _, end in positions])
        return means + np.random.default_rng(number).normal(size=(32, *means.shape))

    limits, bounds = np.array([[-16.0] * 2, [16] * 2]), energy.Bounds(*[np.array([-6.0, 5])] * 2)
    position, _ = proposal_search.search(draw, 6, limits, np.array([0.0, 5]), bounds, 4)
    assert position == pytest.approx([0, 11], abs=0.7)
