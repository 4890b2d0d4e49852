"""Dual ascent: μ for a model that is still learning, from that model's own samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from daemon_eval.energy.bounds import Bounds
from daemon_eval.energy.resample import Array, gaps, means

_RIDGE = 0.1  # collinear features are told apart poorly by so few samples
_FOR_THE_MEAN, _FOR_THE_COVARIANCE = 64, 256  # the latest samples
_SAMPLES_PER_STEP = 256  # that move μ by one whole Newton step
# The model follows μ slowly, so the sum of the steps alone would swing about the target. This is
# the augmented Lagrangian's term, and it vanishes at the target.
_DAMPING = 2


class Dual:
    """Features are shaped [samples, metrics]. The base model's set the units."""

    def __init__(self, base: Array, bounds: Bounds) -> None:
        self.bounds, self.recent = bounds, base
        self.summed, self.level = np.zeros(base.shape[1]), self.means(base)
        spread = self._centred(base).std(0)
        varies = spread > 1e-9 * np.abs(self.level)
        # Never zero where there is a gap, even for a feature that the base model holds constant.
        size = np.hypot(spread * varies, self._excess(self.level, bounds))
        self.scale = np.where(size > 0, size, 1)
        standard = self._centred(base) / np.where(varies, spread, np.inf)
        # Metrics that say the same, as those of repetition do, share one weight.
        shares = 1 / np.maximum(((standard.T @ standard / len(base)) ** 2).sum(0), 1)
        self.weights = shares / max(1, shares[size > 0].sum())

    @property
    def mu(self) -> Array:
        return self._moved(_DAMPING)

    def rewards(self, features: Array) -> Array:
        """−μ·f, up to a constant. A missing value counts as a usual one."""
        rewards: Array = -gaps(features, self.level) @ self.mu
        return rewards

    def observe(self, features: Array) -> None:
        rows = np.concatenate([self.recent, features])
        self.recent = rows[-_FOR_THE_COVARIANCE:]
        self.level = self.means(rows[-max(_FOR_THE_MEAN, len(features)) :])
        self.summed = self._moved(min(len(features), _FOR_THE_MEAN) / _SAMPLES_PER_STEP)

    def state(self) -> dict[str, Any]:
        """Plain data: all that has changed since the start."""
        return {name: getattr(self, name).tolist() for name in ("summed", "level", "recent")}

    def restore(self, state: Mapping[str, Any]) -> None:
        vars(self).update({name: np.array(values) for name, values in state.items()})

    def distance(self, features: Array) -> float:
        """The mean gap from the targets, in about the base model's standard deviations."""
        excess = self._excess(self.means(features), self.bounds)
        return float(self.weights @ np.abs(excess / self.scale))

    def means(self, features: Array) -> Array:
        """Of the values present. With none, a point within the bounds."""
        within = np.clip(0, self.bounds.low, self.bounds.high)
        known: Array = np.where(np.isfinite(features).any(0), means(features), within)
        return known

    def _moved(self, steps: float) -> Array:
        """μ after so many Newton steps. A bound is a target for as long as its μ is not zero."""
        low, high, summed = self.bounds.low, self.bounds.high, self.summed
        held = Bounds(np.where(summed > 0, high, low), np.where(summed < 0, low, high))
        excess = self._excess(self.level, held) / self.scale
        in_force = (held.low == held.high) | (excess != 0)
        standard = self._centred(self.recent) / self.scale * in_force
        covariance = standard.T @ standard / len(standard) + _RIDGE * np.eye(len(excess))
        moved = summed + steps * np.linalg.solve(covariance, excess) / self.scale
        side = np.where(summed == 0, np.sign(excess), np.sign(summed))
        return np.where((low == high) | (side * moved > 0), moved, 0)

    def _centred(self, features: Array) -> Array:
        return gaps(features, self.means(features))

    @staticmethod
    def _excess(level: Array, bounds: Bounds) -> Array:
        excess: Array = level - np.clip(level, bounds.low, bounds.high)
        return excess
