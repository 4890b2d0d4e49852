"""The maths on a language whose every text and set of candidates can be listed."""

import itertools

import numpy as np
import pytest

import toy
from daemon_eval import energy

HUMAN = np.random.default_rng(0).dirichlet(np.full(27, 2.0))
TARGETS = HUMAN @ toy.FEATURES
ALL_PAIRS = np.array(list(itertools.product(toy.ATOMS, repeat=2)))


@pytest.fixture(scope="module")
def exact_mu():
    return energy.fit_sampler(toy.FEATURES[toy.ATOMS][None], TARGETS, ridge=1e-12).mu


def test_the_exact_model_has_the_human_moments(exact_mu):
    assert np.abs(toy.P @ toy.FEATURES - TARGETS).max() > 0.05
    assert toy.tilted(exact_mu) @ toy.FEATURES == pytest.approx(TARGETS, abs=1e-6)


def test_cross_entropy_falls_by_exactly_the_divergence(exact_mu):
    q = toy.tilted(exact_mu)
    assert HUMAN @ np.log(q / toy.P) == pytest.approx(q @ np.log(q / toy.P), abs=1e-6)


def test_the_papers_fit_finds_the_exact_model(exact_mu):
    solution = energy.fit_pooled(toy.FEATURES[toy.ATOMS][None], TARGETS, 0.005, 0.001, 50_000)
    assert toy.tilted(solution.mu) @ toy.FEATURES == pytest.approx(TARGETS, rel=0.002)
    assert solution.mu == pytest.approx(exact_mu, abs=0.03)


def test_our_fit_meets_the_targets_with_two_candidates_where_the_exact_mu_does_not(exact_mu):
    solution = energy.fit_sampler(toy.FEATURES[ALL_PAIRS], TARGETS, ridge=1e-12)
    assert toy.sir_distribution(solution.mu, 2) @ toy.FEATURES == pytest.approx(TARGETS, abs=1e-6)
    assert np.abs(toy.sir_distribution(exact_mu, 2) @ toy.FEATURES - TARGETS).max() > 0.02


def expected_gains(mu):
    """Return both gains of each text, averaged over every pair of candidates."""
    log_weights = -toy.FEATURES @ mu
    gains = [
        energy.log_gains(np.full(len(ALL_PAIRS), own), log_weights[ALL_PAIRS])
        for own in log_weights
    ]
    return np.mean(gains, axis=2).T


def test_the_estimate_is_optimistic_and_the_bound_pessimistic():
    mu = np.array([-3.0, 1.0])
    estimate, bound = expected_gains(mu)
    assert np.all(estimate > np.log(toy.tilted(mu) / toy.P))
    assert np.all(bound < np.log(toy.sir_distribution(mu, 2) / toy.P))
    assert np.all(bound < np.log(2))


def test_a_mu_of_zero_gains_exactly_nothing():
    assert expected_gains(np.zeros(2)) == pytest.approx(0, abs=1e-12)


def test_the_likelihood_fit_maximises_the_bound():
    texts = np.random.default_rng(1).choice(27, 40, p=HUMAN)
    human, candidates = np.array(list(itertools.product(texts, toy.ATOMS))).T
    features = toy.FEATURES[np.column_stack([candidates, candidates])]
    mu = energy.fit_likelihood(features, toy.FEATURES[human], ridge=1e-12).mu
    best = expected_gains(mu)[1][texts].mean()
    assert best > 0
    for nudge in 0.1 * np.vstack([np.eye(2), -np.eye(2)]):
        assert expected_gains(mu + nudge)[1][texts].mean() < best
