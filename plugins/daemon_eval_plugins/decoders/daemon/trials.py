"""A search for `daemon`'s settings draws the model's own samples, and tries them on the targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daemon_eval import energy
from daemon_eval.energy import Array
from daemon_eval_plugins.decoders.daemon.fitting import FitData
from daemon_eval_plugins.decoders.daemon.proposal_search import MAX_EMPTY_SHARE, corners
from daemon_eval_plugins.decoders.daemon.search_space import SearchSpace

FEWEST_ROUND_TEXTS = 32
_CHECK_PROMPTS, _MU_PROMPTS = 256, 512
_STRENGTHS = (1.0, 0.5, 0.0)


@dataclass(frozen=True)
class Trial:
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
        penalty = 1000 * max(0.0, self.empty_share - MAX_EMPTY_SHARE)
        return float((self.misses - self.tolerances).clip(min=0).sum()) + penalty

    @property
    def empty_share(self) -> float:
        """The share of the prompts for which every candidate is ruled out."""
        return float(np.all(np.isinf(self.features).any(2), axis=1).mean())


@dataclass(frozen=True)
class Trials:
    """The draws that a search can make.

    Attributes:
        data: The targets, and the source of samples.
        space: The settings that may be fitted.
        count: The number of candidates for each prompt.
        ridge: The penalty on μ, if the user has fixed it.
    """

    data: FitData
    space: SearchSpace
    count: int
    ridge: float | None

    def rounds(self, texts: int) -> int:
        """Return how many rounds of at most this many texts the prompts suffice for."""
        return len(self.data.prompts) // self._round_size(texts)

    def pilot(self, number: int, positions: Array, texts: int) -> Array:
        """Draw a text at each position for one round's prompts, and return their features."""
        data, rounds = self.data, self.rounds(texts)
        title, prompts = (
            f"pilot {number + 1}",
            slice(number, rounds * self._round_size(texts), rounds),
        )
        drawn = [
            data.draw(title, self.space.at(position), 1, prompts, stream=2 + corner)
            for corner, position in enumerate(positions)
        ]
        return data.for_all_prompts(np.concatenate(drawn, axis=1), prompts)

    def checked(self, position: Array) -> Trial:
        """Draw at a position, and back off toward the base model while the samples are flawed."""
        data, space, notes = self.data, self.space, []
        prompts = self._prompts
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
        trial = self.fitted(
            position, data.for_all_prompts(data.features(samples, prompts), prompts)
        )
        return replace(trial, strength=strength, notes=notes)

    def draw(self, title: str, position: Array, stream: int) -> Array:
        """Return the features of another draw like that of `checked`."""
        proposal, prompts = self.space.at(position), self._prompts
        features = self.data.draw(title, proposal, self.count, prompts, stream)
        return self.data.for_all_prompts(features, prompts)

    def fitted(self, position: Array, features: Array) -> Trial:
        """Fit μ to the features of a draw."""
        data, flagged = self.data, energy.with_missing_flags(features)
        bounds, tolerances = data.flagged_bounds, data.tolerances
        if features.shape[1] == 1:
            solution = energy.fit_nothing(flagged, bounds)
            # Nothing is fitted to these very samples, so their own noise counts too.
            noise = 2 * standard_errors(features, data.human)
            tolerances = np.where([goal is None for goal in data.goals], noise, tolerances)
        elif self.ridge:
            solution = energy.fit_within(flagged, bounds, self.ridge)
        else:
            solution = energy.fit_largest_ridge(flagged, bounds, np.tile(tolerances, 2))
        return Trial(position, features, solution, tolerances)

    @property
    def _prompts(self) -> slice:
        return self.data.spread(_CHECK_PROMPTS if self.count == 1 else _MU_PROMPTS)

    def _round_size(self, texts: int) -> int:
        """Return the prompts in a round of at most this many texts, so as to leave two rounds."""
        total, draws = len(self.data.prompts), len(corners(len(self.space.dimensions)))
        return max(1, min(total // 2, int(np.clip(total, FEWEST_ROUND_TEXTS, texts)) // draws))


def standard_errors(drawn: Array, human: Array) -> Array:
    """Return the standard error of each metric's miss, in standard deviations of the drawn texts.

    One human table or list can spread a metric of repetition far wider than the model does.
    """
    own, theirs = (
        energy.gaps(each, energy.means(each)).reshape(len(each), -1).var(0)
        for each in (drawn, human)
    )
    ratio = np.divide(theirs, own, out=np.ones_like(own), where=own > 1e-9 * theirs)
    errors: Array = np.sqrt(1 / len(drawn) + ratio / len(human))
    return errors
