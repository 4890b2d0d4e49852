import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from daemon_eval import energy


def features(seed=0, prompts=200, metrics=2):
    return np.random.default_rng(seed).normal(size=(prompts, 8, metrics))


def test_a_target_at_the_edge_of_the_range_gets_a_finite_mu():
    repetition = np.maximum(features(metrics=1), 0)
    solution = energy.fit_sampler(repetition, np.zeros(1))
    assert 0 < solution.mu[0] < np.inf
    assert solution.reached[0] < 0.05 * repetition.mean()


@pytest.mark.parametrize(("target", "missed"), [(0.1, False), (0.7, True)])
def test_a_constant_metric_gets_no_weight_and_spoils_no_other(target, missed):
    drawn = features()
    drawn[..., 0] = 0.1
    solution = energy.fit_sampler(drawn, np.array([target, 0.5]))
    assert solution.mu[0] == 0
    assert (abs(solution.miss[0]) > 1) == missed
    assert solution.reached == pytest.approx([0.1, 0.5], abs=0.002)


def test_collinear_metrics_share_the_weight():
    one = features(metrics=1)
    solution = energy.fit_sampler(np.concatenate([one, 1 - 2 * one], 2), np.array([0.5, 0.0]))
    assert solution.reached == pytest.approx([0.5, 0.0], abs=0.002)
    assert solution.mu[0] == pytest.approx(-2 * solution.mu[1])


def test_a_target_out_of_reach_picks_the_nearest_candidates():
    drawn = features(metrics=1)
    solution = energy.fit_sampler(drawn, np.array([10.0]))
    assert solution.reached[0] == pytest.approx(drawn.max(1).mean(), abs=1e-3)
    assert solution.effective_sample_size == pytest.approx(1, abs=0.01)


def test_with_missing_values_the_others_meet_the_target():
    drawn = features(metrics=1)
    drawn[:, :3] = np.nan
    target = np.array([0.4])
    weights = softmax(energy.log_weights(drawn, energy.fit_sampler(drawn, target).mu, target), 1)
    assert np.average(drawn[:, 3:, 0], weights=weights[:, 3:]) == pytest.approx(0.4, abs=0.002)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 30), st.floats(-8, 8), st.floats(-50, 50))
def test_the_miss_is_the_ridge_times_mu_at_any_scale(seed, prompts, exponent, shift):
    drawn = features(seed, prompts, 4) ** 3 * 10**exponent
    solution = energy.fit_sampler(drawn, np.full(4, shift * 10**exponent))
    assert solution.miss == pytest.approx(
        1e-3 * solution.mu * drawn.std((0, 1)), rel=1e-3, abs=1e-4
    )


def test_a_hard_target_is_not_met_by_empty_texts_or_missing_values():
    drawn = features(metrics=1)
    drawn[:, 0], drawn[:, 1] = np.inf, np.nan
    flagged, targets = energy.with_missing_flags(drawn), np.array([1.1, 1 / 8])
    solution = energy.fit_sampler(flagged, targets)
    weights = softmax(energy.log_weights(flagged, solution.mu, targets), 1)
    assert weights[:, :2].mean(0) == pytest.approx([0, 1 / 8], abs=0.01)
    assert solution.reached[0] == pytest.approx(np.average(drawn[:, 2:, 0], weights=weights[:, 2:]))


def test_the_likelihood_fit_reports_what_its_sampler_reaches():
    drawn = features(metrics=1)
    solution = energy.fit_likelihood(drawn, 5 + features(1, metrics=1)[:, 0])
    assert solution.reached[0] <= drawn.max(1).mean() < 2


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6))
def test_bounds_meet_the_conditions_for_an_optimum(seed):
    random = np.random.default_rng(seed)
    drawn = features(seed, 50, 4) @ random.normal(size=(4, 4))
    low, high = np.sort(random.normal(size=(2, 4)), axis=0)
    low[0], high[1] = -np.inf, np.inf
    solution = energy.fit_within(drawn, energy.Bounds(low, high))
    is_free = solution.mu == 0
    assert ((low <= solution.reached) & (solution.reached <= high))[is_free].all()
    assert (solution.targets == np.where(solution.mu > 0, high, low))[~is_free].all()
    assert solution.miss == pytest.approx(1e-3 * solution.mu * drawn.std((0, 1)), abs=1e-4)


def test_the_largest_ridge_trades_a_little_of_a_hard_target_for_a_real_draw():
    drawn, bounds = features(metrics=1), energy.Bounds(*[np.array([1.4])] * 2)
    closest, regularised = (
        energy.fit_within(drawn, bounds),
        energy.fit_largest_ridge(drawn, bounds, 0.1),
    )
    assert abs(closest.miss[0]) < abs(regularised.miss[0]) <= 0.1
    assert regularised.effective_sample_size > closest.effective_sample_size + 0.1


def test_a_strict_bound_is_met_though_loops_inflate_the_spread():
    random = np.random.default_rng(0)
    drawn = np.where(random.random((200, 4, 1)) < 0.05, 60, random.exponential(0.3, (200, 4, 1)))
    bounds = energy.Bounds(np.array([-np.inf]), np.array([0.2]), strict=True)
    assert energy.fit_largest_ridge(drawn, bounds, 0.005).reached[0] == pytest.approx(0.2, abs=0.02)
