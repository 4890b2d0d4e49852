"""The part of `daemon`'s fit that works on the model's own samples: the settings, and then μ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daemon_eval import Fit, energy
from daemon_eval.energy import Array
from daemon_eval_plugins.decoders.daemon import proposal_search
from daemon_eval_plugins.decoders.daemon.fitting import FitData
from daemon_eval_plugins.decoders.daemon.proposal_search import ResponseSurface, corners
from daemon_eval_plugins.decoders.daemon.regression import Regression
from daemon_eval_plugins.decoders.daemon.search_space import SearchSpace, must_answer

FEW_CANDIDATES, MORE_CANDIDATES = 4, 8
_BUDGET = 12  # A second draw is made only if the fit then has at most this many texts per prompt.
_CHECK_PROMPTS, _MU_PROMPTS = 256, 512
_FEWEST_ROUND_TEXTS, _ROUND_TEXTS = 32, 128
_SINGLE_ROUNDS, _MAX_ROUNDS = 3, 6
_WIDTH, _TRUST_RADIUS = 1.5, 4  # These are in strides.
_STRENGTHS = (1.0, 0.5, 0.0)
_MIN_GAIN = 0.1  # More candidates must come this many standard deviations nearer to be worth it.


@dataclass(frozen=True)
class _Trial:
    """A μ that was fitted to one draw at one position. With one candidate it is 0."""

    position: Array
    features: Array
    solution: energy.Solution
    tolerances: Array
    strength: float = 1.0
    notes: Sequence[str] = ()

    @property
    def misses(self) -> Array:
        """Each metric's miss in standard deviations. Nothing moves a constant, so its miss is 0."""
        return np.nan_to_num(np.abs(self.solution.miss[: len(self.tolerances)]), posinf=0)

    @property
    def missed(self) -> float:
        """The sum of the misses past the tolerances. No target is worth leaving prompts empty."""
        penalty = 1000 * max(0.0, self.empty_share - proposal_search.MAX_EMPTY_SHARE)
        return float((self.misses - self.tolerances).clip(min=0).sum()) + penalty

    @property
    def empty_share(self) -> float:
        """The share of the prompts for which every candidate is ruled out."""
        return float(np.all(np.isinf(self.features).any(2), axis=1).mean())


class Fitter:
    """Searches for the settings, checks the samples, and takes more candidates only if it must.

    Args:
        data: The targets, and the source of samples.
        space: The settings that may be fitted.
        candidates: The number of candidates, if the user has fixed it.
        ridge: The penalty on μ, if the user has fixed it.
    """

    def __init__(
        self, data: FitData, space: SearchSpace, candidates: int | None, ridge: float | None
    ) -> None:
        self.data, self.space, self.candidates, self.ridge = data, space, candidates, ridge
        constraints = data.context.constraints
        asked = {*constraints.named, *constraints.goals}
        self.is_named = np.array([spec in asked for spec in data.specs])
        # One candidate cannot meet a target of the user's as exactly as resampling does.
        has_target = any(goal.at_least == goal.at_most for goal in constraints.goals.values())
        self.count = candidates or (FEW_CANDIDATES if has_target else 1)

    def fit(self) -> Fit:
        if self.count > 1:
            chosen = self._several()
        else:
            chosen = self._single()
            if not self.candidates and self._needs_more(chosen):
                self.count = FEW_CANDIDATES
                more = self._several()
                gain = (chosen.misses - np.maximum(more.misses, more.tolerances)).clip(min=0)
                chosen = more if not more.missed or gain.sum() > _MIN_GAIN else chosen
        count, notes = chosen.features.shape[1], [*chosen.notes]
        if count > 1 and not self.candidates:
            notes.append(f"One candidate cannot meet the targets, so it takes {count}.")
        if chosen.empty_share > proposal_search.MAX_EMPTY_SHARE:
            notes.append(
                f"For {chosen.empty_share:.0%} of the prompts, no candidate had words to speak of. "
                "The figures reached leave those prompts out."
            )
        proposal = self.space.at(chosen.position, chosen.strength).parameters
        fit = self.data.report(chosen.solution, proposal, count, chosen.tolerances)
        if count == 1:
            missed = ", ".join(each.metric for each in fit.constraints if not each.met)
            advice = " To pick among several by these metrics, name them with --constrain."
            may_help = self.count == 1 and not self.candidates
            notes += [f"One candidate misses {missed}.{advice * may_help}"] * bool(missed)
            parameters = {**proposal, "candidates": 1}
            fit = replace(fit, parameters=parameters, effective_sample_size=None, is_per_token=True)
        return replace(fit, notes=[*notes, *fit.notes])

    def _single(self) -> _Trial:
        """Set the settings so that one candidate comes as near to the targets as it can."""
        space, position = self.space, np.zeros(len(self.space.dimensions))
        if not space.dimensions:
            return self._checked(position)
        has_goal = np.array([goal is not None for goal in self.data.goals])
        regression = Regression(self.data.bounds, space.limits, has_goal)
        design = _WIDTH * corners(len(position))
        # The targets of a few prompts are too rough to be worth large rounds.
        texts = int(np.clip(len(self.data.prompts) // 2, _FEWEST_ROUND_TEXTS, _ROUND_TEXTS))
        for number in range(min(self._rounds(texts), _SINGLE_ROUNDS)):
            positions = position + design
            features = self._pilot(number, positions, texts)
            for corner, at in enumerate(positions):
                regression.add(at, features[:, [corner]])
            centre, position = position, regression.best_position(position, _TRUST_RADIUS)
            if (np.abs(position - centre) <= _WIDTH).all():
                if not regression.misses_a_goal(position):
                    break
                design *= 2  # A wider box may show a slope that this one hid.
        trial = self._checked(position)
        if trial.strength < 1:
            return trial
        regression.add(position, trial.features)
        last = regression.best_position(position, 1)
        moved = self._trial(last, regression.moved(trial.features, position, last))
        return replace(moved, notes=trial.notes)

    def _several(self) -> _Trial:
        """Find settings from which a few candidates reach the targets, and fit μ there."""
        space, texts = self.space, 2 * _ROUND_TEXTS
        position, slopes = np.zeros(0), np.zeros((0, len(self.data.metrics) + 1))
        if space.dimensions:
            position, slopes = proposal_search.search(
                partial(self._pilot, texts=texts),
                min(self._rounds(texts), _MAX_ROUNDS),
                space.limits,
                space.jumps,
                self.data.bounds,
                self.count,
            )
        first = self._checked(position)
        best = self._corrected(first, slopes) if first.strength == 1 else first
        return replace(best, notes=first.notes)

    def _round_size(self, texts: int) -> int:
        """Return the prompts in a round of at most this many texts, so as to leave two rounds."""
        total, draws = len(self.data.prompts), len(corners(len(self.space.dimensions)))
        return max(1, min(total // 2, int(np.clip(total, _FEWEST_ROUND_TEXTS, texts)) // draws))

    def _rounds(self, texts: int) -> int:
        return len(self.data.prompts) // self._round_size(texts)

    def _pilot(self, number: int, positions: Array, texts: int) -> Array:
        """Draw a text at each position for one round's prompts, and return their features."""
        data, rounds = self.data, self._rounds(texts)
        title, prompts = (
            f"pilot {number + 1}",
            slice(number, rounds * self._round_size(texts), rounds),
        )
        drawn = [
            data.draw(title, self.space.at(position), 1, prompts, stream=2 + corner)
            for corner, position in enumerate(positions)
        ]
        return data.for_all_prompts(np.concatenate(drawn, axis=1), prompts)

    def _checked(self, position: Array) -> _Trial:
        """Draw at a position, and back off toward the base model while the samples are flawed."""
        data, space, notes = self.data, self.space, []
        prompts = data.spread(_CHECK_PROMPTS if self.count == 1 else _MU_PROMPTS)
        for strength in _STRENGTHS:
            samples = data.samples("fit", space.at(position, strength), self.count, prompts)
            flaws = data.flaws(samples, space.base.unfitted(), prompts) if strength else []
            if not flaws:
                break
            if data.context.constraints.goals:  # The user may have asked for just such texts.
                notes.append(f"To meet these goals, it {' and '.join(flaws)}.")
                break
            notes.append(
                f"At a strength of {strength:g} it {' and '.join(flaws)}, so it backs off."
            )
        trial = self._trial(
            position, data.for_all_prompts(data.features(samples, prompts), prompts)
        )
        return replace(trial, strength=strength, notes=notes)

    def _needs_more(self, trial: _Trial) -> bool:
        """Tell whether one candidate misses a constraint that is worth the cost of more."""
        is_missed = trial.misses > trial.tolerances
        # The default constraints would pick those replies that have least to do with the question.
        limit = math.inf if must_answer(self.data.context) else proposal_search.CLEAR_MISS
        return bool((is_missed & (self.is_named | (trial.misses > limit))).any())

    def _corrected(self, first: _Trial, slopes: Array) -> _Trial:
        """Draw again if the first trial misses or leaves too little to chance; keep the best."""
        sample_size = first.solution.effective_sample_size
        is_too_certain = sample_size < (1 + proposal_search.min_sample_size(self.count)) / 2
        is_affordable = FEW_CANDIDATES + 2 * self.count <= _BUDGET
        if not (is_affordable and (first.missed or is_too_certain)):
            return first
        position, may_grow = first.position, first.missed and self.candidates is None
        if self.space.dimensions:
            here = ResponseSurface(
                proposal_search.with_empty_flag(first.features), position[None], slopes
            )
            position = here.best_position(
                np.array(2.0), self.space.limits, self.data.bounds, self.count
            )
        if not may_grow and (np.abs(position - first.position) < 0.25).all():
            return first
        second = self._trial(position, self._draw("second fit", position, stream=1))
        best = min(first, second, key=lambda t: (t.missed, -t.solution.effective_sample_size))
        if not (best.missed and may_grow):
            return best
        # The budget has no room for a third draw, so the first is moved to where the second was.
        earlier = first.features
        if (position != first.position).any():
            earlier = proposal_search.shifted_to_means_of(earlier, second.features)
        both = self._trial(position, np.concatenate([second.features, earlier], axis=1))
        helps = not both.missed or both.missed < best.missed - _MIN_GAIN
        return both if helps else best

    def _draw(self, title: str, position: Array, stream: int) -> Array:
        proposal, prompts = self.space.at(position), self.data.spread(_MU_PROMPTS)
        features = self.data.draw(title, proposal, self.count, prompts, stream)
        return self.data.for_all_prompts(features, prompts)

    def _trial(self, position: Array, features: Array) -> _Trial:
        data, flagged = self.data, energy.with_missing_flags(features)
        bounds, tolerances = data.flagged_bounds, data.tolerances
        if features.shape[1] == 1:
            solution = energy.fit_nothing(flagged, bounds)
            # Nothing is fitted to these very samples, so their own noise counts too.
            noise = 2 * math.sqrt(1 / len(features) + 1 / len(data.prompts))
            tolerances = np.where([goal is None for goal in data.goals], noise, tolerances)
        elif self.ridge:
            solution = energy.fit_within(flagged, bounds, self.ridge)
        else:
            solution = energy.fit_largest_ridge(flagged, bounds, np.tile(tolerances, 2))
        return _Trial(position, features, solution, tolerances)
