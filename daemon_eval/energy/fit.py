"""Three ways to find μ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daemon_eval.energy.resample import Array, gaps, log_weights, logsumexp, priors, softmax

RIDGE = 1e-3
_NEWTON_STEPS = 200


@dataclass(frozen=True)
class Solution:
    mu: Array  # per unit of each raw feature
    targets: Array
    reached: Array  # the weighted mean of the values present
    miss: Array  # reached less target, in standard deviations; ±inf if a constant is off target
    effective_sample_size: float  # per group of candidates


def fit_sampler(
    features: Array,
    targets: Array,
    ridge: Array | float = RIDGE,
    free: NDArray[np.bool_] | bool = False,
) -> Solution:
    """The μ with which resampling among each prompt's candidates meets the targets.

    Newton's method on mean_i logsumexp_j(−μ·(f_ij − F)) + ridge·‖μ‖²/2, which is convex.
    The `free` features keep a μ of 0.
    """
    offsets = gaps(features, targets)
    scale = np.where(free, np.inf, _scale(offsets))
    standard = offsets / scale
    prior = priors(features) - priors(features).max(1, keepdims=True)
    flat = standard.reshape(-1, len(targets))

    def objective(mu: Array) -> float:
        return float(logsumexp(prior - standard @ mu).mean() + (ridge * mu) @ mu / 2)

    mu = np.zeros(len(targets))
    for _ in range(_NEWTON_STEPS):
        weights = softmax(prior - standard @ mu)
        means = np.einsum("ij,ijk->ik", weights, standard)
        gradient = ridge * mu - means.mean(0)
        covariance = ((flat.T * weights.ravel()) @ flat - means.T @ means) / len(means)
        step = np.linalg.solve(covariance + ridge * np.eye(len(mu)), gradient)
        value, promised, length = objective(mu), gradient @ step, 1.0
        if promised < 1e-14 * max(1.0, abs(value)):
            break
        while objective(mu - length * step) > value - length * promised / 4 and length > 1e-12:
            length /= 2
        mu = mu - length * step
    return solution_of(features, targets, mu / scale)


def fit_likelihood(features: Array, human: Array, ridge: float = RIDGE) -> Solution:
    """The μ that maximises the SIR bound on the human texts, whose features are `human`."""
    with_human = np.concatenate([human[:, None], features[:, :-1]], axis=1)
    targets = np.nanmean(human, axis=0)
    return solution_of(features, targets, fit_sampler(with_human, targets, ridge).mu)


def fit_pooled(
    features: Array, targets: Array, rate: float, tolerance: float, max_steps: int
) -> Solution:
    """The paper's Algorithm 1: Adam on the relative error, with all samples weighted together."""
    pooled = features.reshape(-1, len(targets))
    offsets, prior = gaps(pooled, targets), priors(pooled)
    mu, momentum, energy = np.zeros((3, len(targets)))
    for step in range(1, max_steps + 1):
        weights = softmax(prior - offsets @ mu)
        mean = weights @ offsets
        error = np.sqrt(np.mean((mean / targets) ** 2))
        if error < tolerance:
            break
        # The weighted mean moves with μ by minus the features' weighted covariance.
        pull = mean / targets**2 / (len(targets) * error)
        gradient = mean * (mean @ pull) - (weights * (offsets @ pull)) @ offsets
        momentum = 0.9 * momentum + 0.1 * gradient
        energy = 0.999 * energy + 0.001 * gradient**2
        mu = mu - rate * momentum / (1 - 0.9**step) / (np.sqrt(energy / (1 - 0.999**step)) + 1e-8)
    return solution_of(pooled[None], targets, mu)


def _scale(offsets: Array) -> Array:
    """Infinite for a metric that never differs within a prompt, since no μ can move it."""
    varies = np.ptp(offsets, axis=1).max(0) > 1e-9 * np.abs(offsets).max((0, 1))
    return np.where(varies, offsets.std((0, 1)), np.inf)


def solution_of(features: Array, targets: Array, mu: Array) -> Solution:
    offsets, weights = gaps(features, targets), softmax(log_weights(features, mu, targets))
    total, present = (np.einsum("ij,ijk->k", weights, x) for x in (offsets, np.isfinite(features)))
    gap = total / np.maximum(present, 1e-300)
    on_target = np.abs(gap) <= 1e-9 * np.abs(targets)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = offsets.std((0, 1))
        # A constant's spread may round to just above 0.
        miss = np.where(on_target, 0.0, gap / (spread * (spread > 1e-9 * np.abs(gap))))
    return Solution(mu, targets, targets + gap, miss, float(np.mean(1 / (weights**2).sum(1))))
