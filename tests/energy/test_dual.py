import numpy as np
import pytest

import toy
from daemon_eval import energy

TARGETS = np.array([0.45, 2.3])


def followed(bounds, start=None):
    """Return the final means of a model that follows μ a tenth of the way at each step."""
    random, own = np.random.default_rng(0), np.zeros(2) if start is None else start

    def draw():
        return toy.FEATURES[random.choice(27, 2000, p=toy.tilted(own))]

    dual = energy.DualAscent(draw(), energy.Bounds(*map(np.array, bounds)))
    for _ in range(150):
        own = own + (dual.mu - own) / 10
        dual.observe(draw())
    return toy.tilted(own) @ toy.FEATURES, dual


def test_dual_ascent_finds_the_exact_models_mu():
    means, dual = followed([TARGETS, TARGETS])
    exact = energy.fit_sampler(toy.FEATURES[toy.ATOMS][None], TARGETS, ridge=1e-12).mu
    assert means == pytest.approx(TARGETS, abs=0.02)
    assert dual.summed == pytest.approx(exact, abs=0.2)


def test_a_bound_is_met_at_its_edge_and_one_that_holds_anyway_has_no_mu():
    means, dual = followed([[0.45, -np.inf], [np.inf, 2.9]])
    assert means[0] == pytest.approx(0.45, abs=0.02)
    assert dual.mu[0] < 0
    assert dual.mu[1] == 0


def test_a_bound_that_was_needed_only_at_first_is_let_go():
    means, dual = followed([[-np.inf, -np.inf], [0.4, np.inf]], start=np.array([-6.0, 0]))
    assert means == pytest.approx(toy.P @ toy.FEATURES, abs=0.02)
    assert not dual.mu.any()


def test_having_no_values_is_not_being_on_target():
    base = energy.with_missing_flags(toy.FEATURES[toy.ATOMS])
    dual = energy.DualAscent(base, energy.Bounds(*[np.append(TARGETS, [0, 0])] * 2))
    silent = energy.with_missing_flags(np.full((64, 2), np.nan))
    assert dual.distance(silent) > dual.distance(base) > 0.3
    dual.observe(silent[:8])
    assert dual.rewards(silent[:1])[0] < dual.rewards(base).mean()


def test_copies_of_a_metric_count_once_in_the_distance():
    def distance(columns):
        base = toy.FEATURES[toy.ATOMS][:, columns]
        return energy.DualAscent(base, energy.Bounds(TARGETS[columns], TARGETS[columns])).distance(
            base
        )

    assert distance([0, 1, 1, 1, 1]) == pytest.approx(distance([0, 1]), rel=0.05)
