"""Three ways to fit μ: for the sampler, for likelihood, and as the paper does."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daemon_eval.energy.resample import Array, gaps, log_priors, log_weights

RIDGE = 1e-3
_NEWTON_STEPS = 200


@dataclass(frozen=True)
class Solution:
    """A fitted μ, and what resampling with it reaches on the candidates that it was fitted to.

    Attributes:
        mu: The weight of each metric, per unit of its raw feature.
        targets: The mean that each metric was fitted to.
        reached: Each metric's weighted mean over the values that are present.
        miss: `reached` less `targets`, in standard deviations. It is infinite for a constant
            metric that is off target.
        effective_sample_size: 1 / Σ weight² within a prompt's candidates, averaged over prompts.
    """

    mu: Array
    targets: Array
    reached: Array
    miss: Array
    effective_sample_size: float


def fit_sampler(
    features: Array,
    targets: Array,
    ridge: Array | float = RIDGE,
    free: NDArray[np.bool_] | bool = False,
) -> Solution:
    """Find the μ with which resampling among each prompt's candidates meets the targets.

    This is Newton's method on the convex mean_i logsumexp_j(−μ·(f_ij − F)) + ridge·‖μ‖²/2.

    Args:
        features: The candidates' features, as [prompts, candidates, metrics].
        targets: The wanted mean of each metric.
        ridge: The penalty on the standardised μ, for all metrics or for each.
        free: A mask of the metrics that are not fitted, and keep a μ of 0.
    """
    from scipy.special import softmax

    offsets = gaps(features, targets)
    scale = np.where(free, np.inf, _scale(offsets))
    standard = offsets / scale
    prior = log_priors(features) - log_priors(features).max(1, keepdims=True)
    flat = standard.reshape(-1, len(targets))

    def objective(mu: Array) -> float:
        # SciPy's logsumexp is several times slower on the proposal search's many small arrays.
        log_sums = np.logaddexp.reduce(prior - standard @ mu, axis=1)
        return float(log_sums.mean() + (ridge * mu) @ mu / 2)

    mu = np.zeros(len(targets))
    for _ in range(_NEWTON_STEPS):
        weights = softmax(prior - standard @ mu, axis=1)
        means = np.einsum("ij,ijk->ik", weights, standard)
        gradient = ridge * mu - means.mean(0)
        covariance = ((flat.T * weights.ravel()) @ flat - means.T @ means) / len(means)
        step = np.linalg.solve(covariance + ridge * np.eye(len(mu)), gradient)
        value, decrement, length = objective(mu), gradient @ step, 1.0
        if decrement < 1e-14 * max(1.0, abs(value)):
            break
        while objective(mu - length * step) > value - length * decrement / 4 and length > 1e-12:
            length /= 2
        mu = mu - length * step
    return solution_of(features, targets, mu / scale)


def fit_likelihood(features: Array, human: Array, ridge: float = RIDGE) -> Solution:
    """Find the μ that maximises the SIR bound on the likelihood of the human texts.

    Args:
        features: The candidates' features, as [prompts, candidates, metrics].
        human: The features of each prompt's human text, as [prompts, metrics].
        ridge: The penalty on the standardised μ.
    """
    with_human = np.concatenate([human[:, None], features[:, :-1]], axis=1)
    targets = np.nanmean(human, axis=0)
    return solution_of(features, targets, fit_sampler(with_human, targets, ridge).mu)


def fit_pooled(
    features: Array, targets: Array, rate: float, tolerance: float, max_steps: int
) -> Solution:
    """Run the paper's Algorithm 1: Adam on the relative error, with all prompts' samples pooled.

    Args:
        features: The candidates' features, as [prompts, candidates, metrics].
        targets: The wanted mean of each metric. None of them may be 0.
        rate: Adam's learning rate.
        tolerance: The root mean square of the relative errors at which it stops.
        max_steps: The number of steps after which it stops in any case.
    """
    from scipy.special import softmax

    pooled = features.reshape(-1, len(targets))
    offsets, prior = gaps(pooled, targets), log_priors(pooled)
    mu, momentum, variance = np.zeros((3, len(targets)))
    for step in range(1, max_steps + 1):
        weights = softmax(prior - offsets @ mu)
        mean = weights @ offsets
        error = np.sqrt(np.mean((mean / targets) ** 2))
        if error < tolerance:
            break
        # This is the chain rule: the mean moves with μ by minus the weighted covariance.
        by_mean = mean / targets**2 / (len(targets) * error)
        gradient = mean * (mean @ by_mean) - (weights * (offsets @ by_mean)) @ offsets
        momentum = 0.9 * momentum + 0.1 * gradient
        variance = 0.999 * variance + 0.001 * gradient**2
        deviation = np.sqrt(variance / (1 - 0.999**step))
        mu = mu - rate * momentum / (1 - 0.9**step) / (deviation + 1e-8)
    return solution_of(pooled[None], targets, mu)


def _scale(offsets: Array) -> Array:
    """Return each metric's spread, or infinity if it never differs within a prompt."""
    varies = np.ptp(offsets, axis=1).max(0) > 1e-9 * np.abs(offsets).max((0, 1))
    return np.where(varies, offsets.std((0, 1)), np.inf)


def solution_of(features: Array, targets: Array, mu: Array) -> Solution:
    """Work out what resampling with this μ reaches."""
    from scipy.special import softmax

    offsets, weights = gaps(features, targets), softmax(log_weights(features, mu, targets), axis=1)
    total, present = (np.einsum("ij,ijk->k", weights, x) for x in (offsets, np.isfinite(features)))
    gap = total / np.maximum(present, 1e-300)
    on_target = np.abs(gap) <= 1e-9 * np.abs(targets)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = offsets.std((0, 1))
        # A constant's spread may round to just above 0.
        miss = np.where(on_target, 0.0, gap / (spread * (spread > 1e-9 * np.abs(gap))))
    return Solution(mu, targets, targets + gap, miss, float(np.mean(1 / (weights**2).sum(1))))
