"""DAEMON, with the proposal and μ fitted together for the very sampler that will run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt

from daemon_eval import (
    Context,
    Example,
    Fit,
    Register,
    Sampler,
    UserError,
    energy,
    hookimpl,
    pursued_constraints,
)
from daemon_eval.energy import Array
from daemon_eval_plugins.decoders.daemon import proposal_search
from daemon_eval_plugins.decoders.daemon.fitting import FitData, FittedResampler
from daemon_eval_plugins.decoders.daemon.search_space import Proposal, SearchSpace
from daemon_eval_plugins.decoders.resampler import sampler_at

_CHAT_PROPOSAL = "min-p:p=0.1"
_FEW_CANDIDATES, _MORE_CANDIDATES = 4, 8
_BUDGET = 12  # A fit draws at most this many texts for each prompt, a third in the search.
_ROUND_PROMPTS = (8, 64)  # A round's prompts number between these, if that leaves two rounds.
_MAX_ROUNDS = 6
_MIN_GAIN = 0.1  # More candidates must come this many standard deviations nearer to be worth it.


@dataclass(kw_only=True)
class Daemon(FittedResampler):
    """Runs DAEMON (Ji et al. 2024) with a convex fit and a fitted proposal, from 4 candidates.

    Attributes:
        candidates: The number for each prompt. By default it is 4, or 8 if the targets need that.
        proposal: The SPEC of the sampler. By default it is `sample`, or on a chat `min-p`.
        topic: The proposal's bias toward the prompt's topic. By default it is fitted.
        end: Its bias on the end-of-text token. By default it is fitted.
        sentence_end: Its further bias after a sentence. By default it follows a fitted `end`.
        fit_for: Whether to match the constraints, or to make the human texts likely.
        draws: The number of samples for each prompt of a likelihood fit.
        ridge: The penalty on large weights. By default it is the largest that meets the targets.
    """

    candidates: Annotated[int, Ge(2)] | None = None  # type: ignore[assignment]
    proposal: str | None = None  # type: ignore[assignment]
    topic: float | None = None
    end: float | None = None
    sentence_end: float | None = None
    fit_for: Literal["metrics", "likelihood"] = "metrics"
    draws: Annotated[int, Ge(2)] | None = None
    ridge: Annotated[float, Gt(0)] | None = None

    @property
    def width(self) -> int:
        return self.candidates or _MORE_CANDIDATES

    def metric_specs(self, context: Context) -> Sequence[str]:
        return (
            pursued_constraints(context) if self.fit_for == "metrics" else context.constraints.specs
        )

    def sampler(self, context: Context) -> Sampler:
        """Return the proposal with only those settings that the user has given."""
        given = self._base(context).biased(context, self._biases)
        return sampler_at(given.spec, given.temperature, context)

    def check(self, context: Context) -> None:
        super().check(context)
        if self.draws and self.fit_for == "metrics":
            raise UserError("draws goes with fit-for=likelihood. Give candidates instead.")
        if self.fit_for == "likelihood" and context.constraints.goals:
            raise UserError(
                "fit-for=likelihood fits the human texts, and takes no target or bound. "
                "Leave out one or the other."
            )

    def fit(self, examples: Sequence[Example], context: Context) -> Fit:
        data, base = FitData(self, examples, context), self._base(context)
        if self.fit_for == "metrics":
            temperature = base.temperature if self.has_temperature else None
            fixed = {"temperature": temperature, **self._biases}
            return _Fitter(self, data, SearchSpace(base, fixed, context)).fit()
        # No setting is fitted, since the exact model's proposal is the language model itself.
        proposal = base.biased(context, self._biases)
        data.one_word = True  # Every human text must keep a probability.
        features = data.draw("fit", proposal, self.draws or self.width)
        solution = energy.fit_likelihood(
            energy.with_missing_flags(features),
            energy.with_missing_flags(data.human),
            self.ridge or energy.RIDGE,
        )
        fit = data.report(solution, proposal, self.width)
        return replace(fit, notes=["This fit is for likelihood, and does not aim at the targets."])

    @property
    def _biases(self) -> dict[str, float | None]:
        return {"topic": self.topic, "end": self.end, "sentence-end": self.sentence_end}

    def _base(self, context: Context) -> Proposal:
        # The tail of a chat model's distribution is noise, which would pass for human variety.
        truncates = context.request.chat and self.fit_for == "metrics"
        spec = self.proposal or (_CHAT_PROPOSAL if truncates else "sample")
        sampler = sampler_at(spec, self.temperature, context)
        # A sampler such as model-card leaves its option unset, and finds its temperature elsewhere.
        return Proposal(spec, sampler.temperature or sampler.request(context).temperature)


@dataclass(frozen=True)
class _Trial:
    """A μ that was fitted to one draw at one position."""

    position: Array
    features: Array
    solution: energy.Solution
    missed: float  # It sums the standard deviations past the tolerance, over all metrics.


class _Fitter:
    """Searches for the proposal's settings, fits μ to a full draw, and corrects any miss."""

    def __init__(self, daemon: Daemon, data: FitData, space: SearchSpace) -> None:
        self.daemon, self.data, self.space = daemon, data, space
        self.count = daemon.candidates or _FEW_CANDIDATES

    def fit(self) -> Fit:
        position, slopes = self._search()
        first = self._trial(position, self._draw("fit", position, stream=0))
        chosen, notes = self._corrected(first, slopes), []
        count = chosen.features.shape[1]
        if count > self.count:
            notes.append(
                f"{self.count} candidates could not reach the targets, so it takes {count}."
            )
        if (empty := _empty_share(chosen.features)) > proposal_search.MAX_EMPTY_SHARE:
            notes.append(
                f"For {empty:.0%} of the prompts, no candidate had words to speak of. "
                "The figures reached leave those prompts out."
            )
        fit = self.data.report(chosen.solution, self.space.at(chosen.position), count)
        return replace(fit, notes=[*notes, *fit.notes])

    def _search(self) -> tuple[Array, Array]:
        """Return the best position that small samples find, and the slopes there."""
        data, space, total = self.data, self.space, len(self.data.prompts)
        if not space.dimensions:
            return np.zeros(0), np.zeros((0, len(data.metrics) + 1))
        size = max(1, min(total // 2, int(np.clip(total // 4, *_ROUND_PROMPTS))))
        rounds = min(total // size, _MAX_ROUNDS)

        def draw(number: int, positions: Array) -> Array:
            title, prompts = f"pilot {number + 1}", slice(number, rounds * size, rounds)
            drawn = [
                data.draw(title, space.at(position), 1, prompts, stream=2 + corner)
                for corner, position in enumerate(positions)
            ]
            return np.concatenate(drawn, axis=1)

        return proposal_search.search(
            draw, rounds, space.limits, space.jumps, data.bounds, self.count
        )

    def _corrected(self, first: _Trial, slopes: Array) -> _Trial:
        """Draw again if the first trial misses or leaves too little to chance; keep the best."""
        sample_size = first.solution.effective_sample_size
        is_too_certain = sample_size < (1 + proposal_search.min_sample_size(self.count)) / 2
        is_affordable = len(proposal_search.CORNERS) + 2 * self.count <= _BUDGET
        if not (is_affordable and (first.missed or is_too_certain)):
            return first
        position, may_grow = first.position, first.missed and self.daemon.candidates is None
        if self.space.dimensions:
            surface = proposal_search.ResponseSurface(
                proposal_search.with_empty_flag(first.features), position[None], slopes
            )
            position = surface.best_position(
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
        return self.data.draw(title, self.space.at(position), self.count, stream=stream)

    def _trial(self, position: Array, features: Array) -> _Trial:
        data, flagged = self.data, energy.with_missing_flags(features)
        bounds, tolerance = data.flagged_bounds, data.tolerances
        if self.daemon.ridge:
            solution = energy.fit_within(flagged, bounds, self.daemon.ridge)
        else:
            solution = energy.fit_largest_ridge(flagged, bounds, np.tile(tolerance, 2))
        # A constant metric misses by infinitely many standard deviations, whatever is done.
        misses = np.nan_to_num(np.abs(solution.miss[: len(tolerance)]), posinf=0) - tolerance
        # No target is worth leaving prompts unanswered for.
        penalty = 1000 * max(0.0, _empty_share(features) - proposal_search.MAX_EMPTY_SHARE)
        return _Trial(position, features, solution, misses.clip(min=0).sum() + penalty)


def _empty_share(features: Array) -> float:
    """Return the share of the prompts for which every candidate is ruled out."""
    return float(np.all(np.isinf(features).any(2), axis=1).mean())


@hookimpl
def register_decoders(register: Register) -> None:
    register("daemon", Daemon)
