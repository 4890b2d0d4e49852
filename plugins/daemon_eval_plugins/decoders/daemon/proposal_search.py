"""Finding the proposal's knobs from small samples. Positions are in the knobs' strides."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daemon_eval import energy
from daemon_eval.energy import Array

# Four settings that tell apart the effects of up to three knobs.
CORNERS = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
_REACH = 3  # how far past a sample it is trusted, in its own half-widths
_CLEAR_EFFECT = 2.5  # standard errors
_CLEAR_P = 0.002
# Heavier than the final fit's, or so few prompts would seem to meet every target anywhere.
_RIDGE = 0.01
# What a stride from the base model, a standard deviation missed and too sure a pick each cost.
_STRIDE_COST, _MISS_COST, _CERTAINTY_COST = 1, 15, 10
TOLERATED_SILENCE = 0.01  # the share of prompts whose candidates are all empty
_CLEAR_MISS = 0.3  # standard deviations


def least_sample_size(candidates: int) -> float:
    """The effective sample size below which resampling is close to best-of-n."""
    return 1 + (candidates - 1) / 3


@dataclass(frozen=True)
class Survey:
    """Candidates drawn at known settings, and how the features respond to the knobs."""

    features: Array  # [prompts, candidates, metrics], `with_emptiness`
    positions: Array  # [candidates, knobs]
    slopes: Array  # [knobs, metrics]

    @classmethod
    def around(cls, centre: Array, widths: Array, draw: Callable[[Array], Array]) -> "Survey":
        """One candidate of each prompt at each corner, so that the prompts' own effects cancel."""
        from scipy.stats import rankdata

        corners = CORNERS[:, : len(centre)]
        positions = centre + corners * widths
        features = with_emptiness(draw(positions))
        gaps = energy.gaps(features, energy.means(features))
        slopes = (corners.T @ gaps).mean(0) / len(corners) / widths[:, None]
        # Chasing the noise in a metric that no knob moves, or in a knob that moves no metric, would
        # spoil the rest. It is judged by ranks, since one loop can hide any effect on repetition.
        contrasts = corners.T @ rankdata(gaps, axis=1)
        errors = contrasts.std(0) / np.sqrt(len(contrasts))
        is_clear = np.abs(contrasts.mean(0)) > _CLEAR_EFFECT * errors
        return cls(features, positions, slopes * is_clear.any(0) * is_clear.any(1)[:, None])

    def since(self, earlier: "Survey", leaps: Array) -> "Survey":
        """With slopes for the metrics that a leap moved, though neither survey's corners did.

        Without them the leap would seem to have done nothing, and would be taken back.
        """
        from scipy.stats import ttest_ind

        way = (self.positions.mean(0) - earlier.positions.mean(0)) * (leaps > 0)
        if way @ way < 1:
            return self
        # Where the other knobs were then, so that their effect is not counted twice.
        now = self.at(earlier.positions.mean(0) + way)
        levels = [np.ma.masked_invalid(x).mean(1).filled(np.nan) for x in (now, earlier.features)]
        with warnings.catch_warnings(action="ignore"):  # a constant or absent metric has no p
            is_moved = ttest_ind(*levels, equal_var=False, nan_policy="omit").pvalue < _CLEAR_P
        is_moved &= ~self.slopes[leaps > 0].any(0) & ~earlier.slopes.any(0)
        change = energy.means(now) - energy.means(earlier.features)
        chords = np.outer(way / (way @ way), np.where(is_moved, change, 0))
        return replace(self, slopes=self.slopes + chords)

    def at(self, position: Array) -> Array:
        """The features as they would be, had all been drawn at `position`."""
        return shifted(self.features, (position - self.positions) @ self.slopes)

    def best(self, reach: Array, limits: Array, bounds: energy.Bounds, candidates: int) -> Array:
        """The position nearest the base model that meets the targets with a real draw left."""
        from scipy.optimize import minimize

        centre, floor = self.positions.mean(0), least_sample_size(candidates)
        spread = energy.gaps(self.features, energy.means(self.features)).std((0, 1))[:-1]

        def cost(position: Array) -> float:
            features = self.at(position)
            solution = _fit(features, bounds, candidates)
            miss = np.abs(solution.reached - solution.targets)[spread > 0] / spread[spread > 0]
            certainty = max(0.0, floor - solution.effective_sample_size) / (floor - 1)
            empty = features[..., -1].mean() - TOLERATED_SILENCE ** (1 / candidates)
            penalty = (
                _MISS_COST * (miss.sum() + 10 * max(0.0, empty)) + _CERTAINTY_COST * certainty**2
            )
            return float(_STRIDE_COST * np.linalg.norm(position) + penalty)

        low, high = np.maximum(centre - reach, limits[0]), np.minimum(centre + reach, limits[1])
        found = minimize(
            cost,
            centre.clip(low, high),
            method="Powell",
            bounds=list(zip(low, high, strict=True)),
            options={"xtol": 0.02, "maxiter": 2},
        )
        position: Array = found.x.round(1) if found.fun < cost(centre) else centre
        return position

    def lost(self, position: Array, bounds: energy.Bounds, candidates: int) -> set[int]:
        """The metrics that are missed, and that no knob seems to move."""
        is_missed = np.abs(_fit(self.at(position), bounds, candidates).miss) > _CLEAR_MISS
        return set(np.flatnonzero(is_missed & ~self.slopes[:, :-1].any(0)).tolist())


def with_emptiness(features: Array) -> Array:
    """Being empty as a feature, or a proposal could miss no target by saying nothing."""
    is_empty = np.isinf(features).any(-1, keepdims=True)
    return np.concatenate([np.where(is_empty, np.nan, features), is_empty], axis=-1)


def explore(
    draw: Callable[[int, Array], Array],
    rounds: int,
    limits: Array,
    leaps: Array,
    bounds: energy.Bounds,
    candidates: int,
) -> tuple[Array, Array]:
    """The best position, and the slopes there. `draw` takes the round, and a position per corner.

    It starts at the base model, and moves on until the best position is among the corners. If a
    metric is then lost, it looks further afield: with the corners wider apart, and by `leaps`.
    """
    centre, widths = np.zeros(len(leaps)), np.ones(len(leaps))
    sought: set[int] = set()
    start: Survey | None = None  # the last survey before it looked further afield
    for number in range(rounds):
        survey = Survey.around(centre, widths, partial(draw, number))
        survey = survey.since(start, leaps) if start else survey
        best = survey.best(_REACH * widths, limits, bounds, candidates)
        lost, moves = survey.lost(best, bounds, candidates), np.abs(best - centre)
        if sought and sought <= lost:
            if not leaps.any() or (centre + leaps > limits[1]).any():
                break
            centre = centre + leaps
            continue
        found, sought = (best, survey.slopes), set()
        if (moves > 1).any() or (widths > 1.5).any():
            centre, widths = best, np.maximum(moves / 2, 1)
        elif lost and not start:
            centre, widths = (best + leaps).clip(*limits), np.where(leaps, 2.0, _REACH)
            sought, start = lost, survey
        else:
            break
    return found


def shifted(features: Array, shifts: Array) -> Array:
    """With the means moved. A metric that piles up at one end, like repetition, is scaled."""
    means = energy.means(features)
    gaps = energy.gaps(features, means)
    skew = (gaps**3).mean((0, 1)) / np.maximum(gaps.std((0, 1)), 1e-100) ** 3
    to_end = np.where(skew > 1, -gaps.min((0, 1)), np.where(skew < -1, -gaps.max((0, 1)), np.inf))
    with np.errstate(invalid="ignore"):
        scaled = (gaps + to_end) * np.expm1(np.minimum(shifts / to_end, 5))
    moved: Array = features + np.where(np.isinf(to_end), shifts, scaled)
    return moved


def moved_like(features: Array, others: Array) -> Array:
    return shifted(features, energy.means(others) - energy.means(features))


def _fit(features: Array, bounds: energy.Bounds, candidates: int) -> energy.Solution:
    """Of a survey's features, whose last one is emptiness and has no target."""
    return energy.fit_within(_regrouped(features[..., :-1], candidates), bounds, _RIDGE)


def _regrouped(features: Array, candidates: int) -> Array:
    """Groups of another size. A larger one borrows how other prompts' candidates vary."""
    have = features.shape[1]
    if candidates < have:
        return np.concatenate([features[:, :candidates], features[:, -candidates:]])
    levels = energy.gaps(features, energy.means(features)).mean(1, keepdims=True)
    turns = range(-(-candidates // have))
    borrowed = [np.roll(features - levels, turn, axis=0) + levels for turn in turns]
    return np.concatenate(borrowed, axis=1)[:, :candidates]
