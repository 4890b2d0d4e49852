"""Weighting candidates by exp(−μ·f), and picking one."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_RULED_OUT = -1e9  # finite, so that it can be stored, and cancels where all candidates have it


def gaps(features: Array, targets: Array) -> Array:
    """A missing value counts as on target, so that it is the values present that must match."""
    return np.nan_to_num(features - targets, nan=0.0, posinf=0.0)


def means(features: Array) -> Array:
    """Of each metric's values that are present; 0 where there are none."""
    present, texts = np.isfinite(features), tuple(range(features.ndim - 1))
    found: Array = np.where(present, features, 0).sum(texts) / np.maximum(present.sum(texts), 1)
    return found


def with_missing_flags(features: Array) -> Array:
    """A further feature for each metric: whether its value is missing.

    Fitted like any other, it stops resampling from meeting a hard target by having no value.
    """
    return np.concatenate([features, np.isnan(features)], axis=-1)


def priors(features: Array) -> Array:
    """An empty text is picked only if there is no other."""
    return np.where(np.isinf(features).any(-1), _RULED_OUT, 0.0)


def log_weights(features: Array, mu: Array, targets: Array) -> Array:
    return priors(features) - gaps(features, targets) @ mu


def logsumexp(values: Array) -> Array:
    total: Array = np.logaddexp.reduce(values, axis=-1)
    return total


def softmax(values: Array) -> Array:
    weights = np.exp(values - values.max(-1, keepdims=True))
    normalised: Array = weights / weights.sum(-1, keepdims=True)
    return normalised


def race(log_weights: Array, seed: int) -> Array:
    """Scores whose order is a draw without replacement by softmax(log_weights)."""
    return log_weights + np.random.default_rng(seed).gumbel(size=len(log_weights))


def pick(log_weights: Array, seed: int) -> int:
    """One index, drawn with probability softmax(log_weights)."""
    return int(np.argmax(race(log_weights, seed)))
