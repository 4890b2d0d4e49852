"""Dual ascent, which finds μ for a model in training from that model's own samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from daemon_eval.energy.bounds import Bounds
from daemon_eval.energy.resample import Array, gaps, means

_RIDGE = 0.1  # So few samples tell collinear features apart poorly.
_MEAN_WINDOW, _COVARIANCE_WINDOW = 64, 256  # Each is estimated from this many recent samples.
_SAMPLES_PER_STEP = 256  # This many samples move μ by one whole Newton step.
# The model follows μ slowly, so the sum of the steps alone would swing about the target. This is
# the augmented Lagrangian's term, and it vanishes at the target.
_DAMPING = 2


class DualAscent:
    """A μ that follows a model's samples as it trains, and steers their means into the bounds.

    Args:
        base: The features of the base model's samples, as [samples, metrics]. They set the units.
        bounds: The range of each metric's mean.

    Attributes:
        summed: The sum of the Newton steps so far, which is μ without its damping.
        level: Each metric's recent mean.
        recent: The features of the latest samples.
    """

    def __init__(self, base: Array, bounds: Bounds) -> None:
        self.bounds, self.recent = bounds, base
        self.summed, self.level = np.zeros(base.shape[1]), self.means(base)
        spread = self._centred(base).std(0)
        varies = spread > 1e-9 * np.abs(self.level)
        # The unit is never zero where there is a gap, even if the base model's value is constant.
        size = np.hypot(spread * varies, self._excess(self.level, bounds))
        self.scale = np.where(size > 0, size, 1)
        standard = self._centred(base) / np.where(varies, spread, np.inf)
        # Metrics that say the same, as those of repetition do, share one weight.
        shares = 1 / np.maximum(((standard.T @ standard / len(base)) ** 2).sum(0), 1)
        self.weights = shares / max(1, shares[size > 0].sum())

    @property
    def mu(self) -> Array:
        """The weight of each metric at present."""
        return self._stepped(_DAMPING)

    def rewards(self, features: Array) -> Array:
        """Return each sample's −μ·f, up to a constant. A missing value counts as the recent mean.

        Args:
            features: The samples' features, as [samples, metrics].
        """
        rewards: Array = -gaps(features, self.level) @ self.mu
        return rewards

    def observe(self, features: Array) -> None:
        """Move μ by the gap that new samples show.

        Args:
            features: The samples' features, as [samples, metrics].
        """
        rows = np.concatenate([self.recent, features])
        self.recent = rows[-_COVARIANCE_WINDOW:]
        self.level = self.means(rows[-max(_MEAN_WINDOW, len(features)) :])
        self.summed = self._stepped(min(len(features), _MEAN_WINDOW) / _SAMPLES_PER_STEP)

    def state(self) -> dict[str, Any]:
        """Return all that has changed since the start, as plain data for a checkpoint."""
        return {name: getattr(self, name).tolist() for name in ("summed", "level", "recent")}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from a checkpoint.

        Args:
            state: What `state` returned then.
        """
        vars(self).update({name: np.array(values) for name, values in state.items()})

    def distance(self, features: Array) -> float:
        """Return the mean gap from the targets, in about the base model's standard deviations.

        Args:
            features: The samples' features, as [samples, metrics].
        """
        excess = self._excess(self.means(features), self.bounds)
        return float(self.weights @ np.abs(excess / self.scale))

    def means(self, features: Array) -> Array:
        """Return each metric's mean, or a point within its bounds if it has no values.

        Args:
            features: The samples' features, as [samples, metrics].
        """
        within = np.clip(0, self.bounds.low, self.bounds.high)
        known: Array = np.where(np.isfinite(features).any(0), means(features), within)
        return known

    def _stepped(self, steps: float) -> Array:
        """Return μ after so many Newton steps. A bound is a target while its μ is not zero."""
        low, high, summed = self.bounds.low, self.bounds.high, self.summed
        active = Bounds(np.where(summed > 0, high, low), np.where(summed < 0, low, high))
        excess = self._excess(self.level, active) / self.scale
        in_force = (active.low == active.high) | (excess != 0)
        standard = self._centred(self.recent) / self.scale * in_force
        covariance = standard.T @ standard / len(standard) + _RIDGE * np.eye(len(excess))
        moved = summed + steps * np.linalg.solve(covariance, excess) / self.scale
        side = np.where(summed == 0, np.sign(excess), np.sign(summed))
        within_signs: Array = np.where((low == high) | (side * moved > 0), moved, 0)
        return within_signs

    def _centred(self, features: Array) -> Array:
        return gaps(features, self.means(features))

    @staticmethod
    def _excess(level: Array, bounds: Bounds) -> Array:
        excess: Array = level - np.clip(level, bounds.low, bounds.high)
        return excess
