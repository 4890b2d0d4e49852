"""With several candidates, response surfaces find settings from which μ can meet the targets.

A position counts strides from the base proposal, as in `SearchSpace`.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daemon_eval import energy
from daemon_eval.energy import Array

_TRUST_RADIUS = 3  # A surface is trusted this many half-widths from the centre of its box.
_SIGNIFICANT_Z, _SIGNIFICANT_P = 2.5, 0.002
# With the final fit's lighter ridge, so few prompts would seem to meet every target anywhere.
_RIDGE = 0.01
# These price a stride from the base model, a standard deviation missed, and too sure a pick.
_STRIDE_COST, _MISS_COST, _CERTAINTY_COST = 1, 15, 10
MAX_EMPTY_SHARE = 0.01  # This share of the prompts may have only empty candidates.
CLEAR_MISS = 0.3  # A miss of this many standard deviations is worth more work.


def corners(settings: int) -> Array:
    """Return a fractional factorial design. Four draws tell up to three settings apart."""
    from scipy.linalg import hadamard

    design: Array = hadamard(4 if settings < 4 else 8, dtype=float)[:, 1 : 1 + settings]
    return design


def min_sample_size(candidates: int) -> float:
    """Return the effective sample size below which resampling is close to best-of-n."""
    return 1 + (candidates - 1) / 3


@dataclass(frozen=True)
class ResponseSurface:
    """A linear model of how the features respond to the settings, and the sample behind it.

    Attributes:
        features: The sample's features `with_empty_flag`, as [prompts, candidates, metrics].
        positions: Where the candidates were drawn, as [candidates, settings].
        slopes: Each feature's change per stride, as [settings, metrics].
    """

    features: Array
    positions: Array
    slopes: Array

    @classmethod
    def around(
        cls, centre: Array, widths: Array, draw: Callable[[Array], Array]
    ) -> ResponseSurface:
        """Draw at each corner of a box for the same prompts, so that their own effects cancel."""
        from scipy.stats import rankdata

        design = corners(len(centre))
        positions = centre + design * widths
        features = with_empty_flag(draw(positions))
        gaps = energy.gaps(features, energy.means(features))
        slopes = (design.T @ gaps).mean(0) / len(design) / widths[:, None]
        # A metric that no setting moves, or a setting that moves no metric, only adds noise. Ranks
        # decide that, since one looping text can hide any effect on repetition.
        contrasts = design.T @ rankdata(gaps, axis=1)
        errors = contrasts.std(0) / np.sqrt(len(contrasts))
        is_significant = np.abs(contrasts.mean(0)) > _SIGNIFICANT_Z * errors
        kept = is_significant.any(0) & is_significant.any(1)[:, None]
        return cls(features, positions, slopes * kept)

    def with_secants(self, earlier: ResponseSurface, jumps: Array) -> ResponseSurface:
        """Add slopes for the metrics that a jump moved, though they are flat within both boxes.

        Without them the jump would seem to have done nothing, and would be taken back.
        """
        from scipy.stats import ttest_ind

        move = (self.positions.mean(0) - earlier.positions.mean(0)) * (jumps > 0)
        if move @ move < 1:
            return self
        # The other settings are put back, so that their effect is not counted twice.
        now = self.predict(earlier.positions.mean(0) + move)
        levels = [np.ma.masked_invalid(x).mean(1).filled(np.nan) for x in (now, earlier.features)]
        with warnings.catch_warnings(action="ignore"):  # A constant or absent metric has no p.
            p_values = ttest_ind(*levels, equal_var=False, nan_policy="omit").pvalue
        is_moved = p_values < _SIGNIFICANT_P
        is_moved &= ~self.slopes[jumps > 0].any(0) & ~earlier.slopes.any(0)
        change = energy.means(now) - energy.means(earlier.features)
        secants = np.outer(move / (move @ move), np.where(is_moved, change, 0))
        return replace(self, slopes=self.slopes + secants)

    def predict(self, position: Array) -> Array:
        """Return the features as they would be, had they all been drawn at `position`."""
        return shifted(self.features, (position - self.positions) @ self.slopes)

    def best_position(
        self, radius: Array, limits: Array, bounds: energy.Bounds, candidates: int
    ) -> Array:
        """Find the position nearest the base model that meets the targets with a random pick."""
        from scipy.optimize import minimize

        centre, floor = self.positions.mean(0), min_sample_size(candidates)
        spread = energy.gaps(self.features, energy.means(self.features)).std((0, 1))[:-1]

        def cost(position: Array) -> float:
            features = self.predict(position)
            solution = _fit(features, bounds, candidates)
            miss = np.abs(solution.reached - solution.targets)[spread > 0] / spread[spread > 0]
            certainty = max(0.0, floor - solution.effective_sample_size) / (floor - 1)
            empty = features[..., -1].mean() - MAX_EMPTY_SHARE ** (1 / candidates)
            penalty = (
                _MISS_COST * (miss.sum() + 10 * max(0.0, empty)) + _CERTAINTY_COST * certainty**2
            )
            return float(_STRIDE_COST * np.linalg.norm(position) + penalty)

        low, high = np.maximum(centre - radius, limits[0]), np.minimum(centre + radius, limits[1])
        found = minimize(
            cost,
            centre.clip(low, high),
            method="Powell",
            bounds=list(zip(low, high, strict=True)),
            options={"xtol": 0.02, "maxiter": 2},
        )
        position: Array = found.x.round(1) if found.fun < cost(centre) else centre
        return position

    def stuck_metrics(self, position: Array, bounds: energy.Bounds, candidates: int) -> set[int]:
        """Return the indices of the metrics that are missed, and that no setting seems to move."""
        is_missed = np.abs(_fit(self.predict(position), bounds, candidates).miss) > CLEAR_MISS
        return set(np.flatnonzero(is_missed & ~self.slopes[:, :-1].any(0)).tolist())


def with_empty_flag(features: Array) -> Array:
    """Make being empty a feature. Otherwise a proposal of empty texts would miss no target."""
    is_empty = np.isinf(features).any(-1, keepdims=True)
    return np.concatenate([np.where(is_empty, np.nan, features), is_empty], axis=-1)


def search(
    draw: Callable[[int, Array], Array],
    rounds: int,
    limits: Array,
    jumps: Array,
    bounds: energy.Bounds,
    candidates: int,
) -> tuple[Array, Array]:
    """Return the best position, and the slopes there.

    The search starts at the base model, and moves its box until the best position lies inside. If a
    metric is then stuck, it widens the box and moves it by `jumps` until that metric responds.

    Args:
        draw: A function from the round's number and the corners' positions to the features.
        rounds: The greatest number of rounds.
        limits: The lowest and the highest position, as [2, settings].
        jumps: The strides by which each setting skips a plateau.
        bounds: The range of each metric's mean.
        candidates: The number of candidates that the fitted decoder will draw.
    """
    centre, widths = np.zeros(len(jumps)), np.ones(len(jumps))
    sought: set[int] = set()
    start: ResponseSurface | None = None  # This is the last surface before the first jump.
    for number in range(rounds):
        surface = ResponseSurface.around(centre, widths, partial(draw, number))
        surface = surface.with_secants(start, jumps) if start else surface
        best = surface.best_position(_TRUST_RADIUS * widths, limits, bounds, candidates)
        stuck, moves = surface.stuck_metrics(best, bounds, candidates), np.abs(best - centre)
        if sought and sought <= stuck:
            if not jumps.any() or (centre + jumps > limits[1]).any():
                break
            centre = centre + jumps
            continue
        found, sought = (best, surface.slopes), set()
        if (moves > 1).any() or (widths > 1.5).any():
            centre, widths = best, np.maximum(moves / 2, 1)
        elif stuck and not start:
            centre, widths = (best + jumps).clip(*limits), np.where(jumps, 2.0, _TRUST_RADIUS)
            sought, start = stuck, surface
        else:
            break
    return found


def shifted(features: Array, shifts: Array) -> Array:
    """Move the features' means. One that piles up at an end, like repetition, is scaled."""
    means = energy.means(features)
    gaps = energy.gaps(features, means)
    skew = (gaps**3).mean((0, 1)) / np.maximum(gaps.std((0, 1)), 1e-100) ** 3
    to_end = np.where(skew > 1, -gaps.min((0, 1)), np.where(skew < -1, -gaps.max((0, 1)), np.inf))
    with np.errstate(invalid="ignore"):
        scaled = (gaps + to_end) * np.expm1(np.minimum(shifts / to_end, 5))
    moved: Array = features + np.where(np.isinf(to_end), shifts, scaled)
    return moved


def shifted_to_means_of(features: Array, others: Array) -> Array:
    return shifted(features, energy.means(others) - energy.means(features))


def _fit(features: Array, bounds: energy.Bounds, candidates: int) -> energy.Solution:
    """Fit μ to a surface's features, less the empty flag, which has no target."""
    return energy.fit_within(_regrouped(features[..., :-1], candidates), bounds, _RIDGE)


def _regrouped(features: Array, candidates: int) -> Array:
    """Return groups of another size. A larger one borrows how other prompts' candidates vary."""
    have = features.shape[1]
    if candidates < have:
        return np.concatenate([features[:, :candidates], features[:, -candidates:]])
    levels = energy.gaps(features, energy.means(features)).mean(1, keepdims=True)
    rolls = range(-(-candidates // have))
    borrowed = [np.roll(features - levels, roll, axis=0) + levels for roll in rolls]
    return np.concatenate(borrowed, axis=1)[:, :candidates]
