"""Weighting candidates by exp(−μ·f), and picking one."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# This log-weight is finite so that it can be stored, and cancels where all candidates have it.
_RULED_OUT = -1e9


def gaps(features: Array, targets: Array) -> Array:
    """Return the features less their targets, with 0 where a text has no value.

    A missing value thus counts as on target, and only the values that are present must match.

    Args:
        features: An array whose last axis is the metrics.
        targets: A value for each metric.
    """
    return np.nan_to_num(features - targets, nan=0.0, posinf=0.0)


def means(features: Array) -> Array:
    """Return each metric's mean over the values that are present, or 0 if there are none.

    Args:
        features: An array whose last axis is the metrics.
    """
    present, texts = np.isfinite(features), tuple(range(features.ndim - 1))
    found: Array = np.where(present, features, 0).sum(texts) / np.maximum(present.sum(texts), 1)
    return found


def with_missing_flags(features: Array) -> Array:
    """Append a feature for each metric that says whether its value is missing.

    Fitting those too stops resampling from meeting a hard target by picking texts with no value.

    Args:
        features: An array whose last axis is the metrics.
    """
    return np.concatenate([features, np.isnan(features)], axis=-1)


def log_priors(features: Array) -> Array:
    """Return log-weights under which an empty text is picked only if there is no other."""
    return np.where(np.isinf(features).any(-1), _RULED_OUT, 0.0)


def log_weights(features: Array, mu: Array, targets: Array) -> Array:
    """Return each candidate's log-weight, which is −μ·f up to a constant.

    Args:
        features: An array whose last axis is the metrics.
        mu: The weight of each metric.
        targets: The values that stand in for missing ones.
    """
    energies: Array = gaps(features, targets) @ mu
    return log_priors(features) - energies


def gumbel_scores(log_weights: Array, seed: int) -> Array:
    """Return scores whose order is a draw without replacement by softmax(log_weights).

    Args:
        log_weights: The log-weights of one prompt's candidates.
        seed: The seed of the draw.
    """
    return log_weights + np.random.default_rng(seed).gumbel(size=len(log_weights))


def pick(log_weights: Array, seed: int) -> int:
    """Draw the index of one candidate, with probability softmax(log_weights).

    Args:
        log_weights: The log-weights of one prompt's candidates.
        seed: The seed of the draw.
    """
    return int(np.argmax(gumbel_scores(log_weights, seed)))
