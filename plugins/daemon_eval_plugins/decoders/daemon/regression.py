"""With one candidate, the settings alone must meet the targets. A regression finds them.

A position counts strides from the base proposal, as in `SearchSpace`.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from daemon_eval import energy
from daemon_eval.energy import Array
from daemon_eval_plugins.decoders.daemon.proposal_search import shifted

_BANDWIDTH = 3  # A draw counts for less the more strides it lies from the latest ones.
_OUTLIER = 4  # A value counts as at most this many standard deviations from the median.
_MARGIN = 0.1  # This is in standard deviations.
_TYPICAL_SLOPE = 0.3  # This is in standard deviations per stride.
# A stride from the fit by likelihood costs as much as a miss of this many standard deviations.
_STRIDE_COST = 0.03


@dataclass
class Regression:
    """A local linear model of how each metric's mean follows the settings, from every draw so far.

    Attributes:
        bounds: The range of each metric's mean.
        limits: The lowest and the highest position, as [2, settings].
        has_goal: A mask of the metrics whose range the user gave.
        positions: Where each text was drawn.
        features: Each text's features.
    """

    bounds: energy.Bounds
    limits: Array
    has_goal: NDArray[np.bool_] | bool = False
    positions: list[Array] = field(default_factory=list)
    features: list[Array] = field(default_factory=list)

    def add(self, position: Array, features: Array) -> None:
        """Add the features of texts that were drawn at a position, as [texts, 1, metrics]."""
        self.positions += [position] * len(features)
        self.features += list(features[:, 0])

    def best_position(self, centre: Array, radius: float) -> Array:
        """Return the position within `radius` of the centre that comes nearest to the targets."""
        from scipy.optimize import minimize

        means, slopes, weights = self._model(centre)

        # A bound is aimed at from inside, since the estimate is uncertain and a stride has a cost.
        spread = energy.gaps(np.array(self.features), means).std(0)
        margin = np.minimum(_MARGIN * spread, (self.bounds.high - self.bounds.low) / 2)

        def cost(position: Array) -> float:
            reached = means + (position - centre) @ slopes
            misses = reached - reached.clip(self.bounds.low + margin, self.bounds.high - margin)
            return float(weights @ misses**2 + _STRIDE_COST**2 * position @ position)

        low, high = (np.clip(centre + side, *self.limits) for side in (-radius, radius))
        within = list(zip(low, high, strict=True))
        position: Array = minimize(cost, centre, bounds=within, tol=1e-12).x.round(2)
        return position

    def misses_a_goal(self, position: Array) -> bool:
        """Tell whether a metric with a goal of the user's is expected to miss it at a position."""
        means, bounds = self._model(position)[0], self.bounds
        return bool((self.has_goal & (means != means.clip(bounds.low, bounds.high))).any())

    def moved(self, features: Array, start: Array, end: Array) -> Array:
        """Return features that were drawn at `start`, as they would be at `end`."""
        means, slopes, _ = self._model(start)
        return shifted(features, means + (end - start) @ slopes - energy.means(features))

    def _model(self, centre: Array) -> tuple[Array, Array, Array]:
        """Return the means at the centre, their slopes, and the weight of each squared miss."""
        offsets, features = np.array(self.positions) - centre, np.array(self.features)
        typical = energy.means(features)
        gaps = energy.gaps(features, typical)
        # One looping text would otherwise decide every slope of repetition.
        reach = _OUTLIER * gaps.std(0)
        gaps = gaps.clip(np.median(gaps, 0) - reach, np.median(gaps, 0) + reach)
        nearness = np.exp(-(offsets**2).sum(1) / (2 * _BANDWIDTH**2))
        design = np.column_stack([np.ones(len(offsets)), offsets])
        prior = np.diag([0, *[_TYPICAL_SLOPE**-2] * len(centre)])
        inverse = np.linalg.inv((design.T * nearness) @ design + prior)
        fitted = inverse @ (design.T * nearness) @ gaps
        residuals = gaps - design @ fitted
        spread = np.sqrt(nearness @ residuals**2 / nearness.sum())
        spread = np.where(spread > 1e-9 * np.abs(typical), spread, np.inf)
        # A slope that may be chance is shrunk, or a stubborn miss would drag its setting along.
        z = fitted[1:] / spread / np.sqrt(np.diag(inverse))[1:, None]
        slopes = fitted[1:] * (1 - 2 / np.maximum(z**2, 2))
        # Metrics that move together, as those of repetition do, share one vote.
        correlations = (
            (residuals.T * nearness) @ residuals / nearness.sum() / np.outer(spread, spread)
        )
        weights = 1 / spread**2 / np.maximum((correlations**2).sum(0), 1)
        return typical + fitted[0], slopes, weights
