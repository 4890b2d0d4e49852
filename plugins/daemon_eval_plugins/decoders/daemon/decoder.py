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
from daemon_eval_plugins.decoders.daemon.biased import sampler_at
from daemon_eval_plugins.decoders.daemon.fitting import Evidence, FittedResampler
from daemon_eval_plugins.decoders.daemon.search_space import Proposal, SearchSpace

_CHAT_PROPOSAL = "min-p:p=0.1"
_FEW, _MORE = 4, 8  # candidates
_BUDGET = 12  # continuations for each fitting prompt, a third of them for the pilot
_PILOT_PROMPTS = (8, 64)  # in a round: at least, if that leaves two rounds, and at most
_MOST_ROUNDS = 6
_NEARER = 0.1  # standard deviations, for which more candidates are worth it


@dataclass(kw_only=True)
class Daemon(FittedResampler):
    """DAEMON (Ji et al. 2024) with a convex fit and a fitted proposal, from 4 candidates."""

    # By default 4, or 8 where the targets need it.
    candidates: Annotated[int, Ge(2)] | None = None  # type: ignore[assignment]
    proposal: str | None = None  # type: ignore[assignment]  # `sample`, or on a chat `min-p`
    topic: float | None = None
    end: float | None = None
    sentence_end: float | None = None
    fit_for: Literal["metrics", "likelihood"] = "metrics"
    # For likelihood, whose μ does not depend on the count: the draws for each fitting prompt.
    draws: Annotated[int, Ge(2)] | None = None
    ridge: Annotated[float, Gt(0)] | None = None  # by default the largest that meets the targets

    @property
    def width(self) -> int:
        return self.candidates or _MORE

    def metric_specs(self, context: Context) -> Sequence[str]:
        return (
            pursued_constraints(context) if self.fit_for == "metrics" else context.constraints.specs
        )

    def sampler(self, context: Context) -> Sampler:
        """With the knobs that the user has set."""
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
        evidence, base = Evidence(self, examples, context), self._base(context)
        if self.fit_for == "metrics":
            temperature = base.temperature if self.has_temperature else None
            fixed = {"temperature": temperature, **self._biases}
            return _Fitter(self, evidence, SearchSpace(base, fixed, context)).fit()
        # No knob is turned: the exact model's proposal is the language model itself.
        proposal = base.biased(context, self._biases)
        evidence.one_word = True  # every human text must keep a probability
        features = evidence.draw("fit", proposal, self.draws or self.width)
        solution = energy.fit_likelihood(
            energy.with_missing_flags(features),
            energy.with_missing_flags(evidence.human),
            self.ridge or energy.RIDGE,
        )
        fit = evidence.report(solution, proposal, self.width)
        return replace(fit, notes=["This fit is for likelihood, and does not aim at the targets."])

    @property
    def _biases(self) -> dict[str, float | None]:
        return {"topic": self.topic, "end": self.end, "sentence-end": self.sentence_end}

    def _base(self, context: Context) -> Proposal:
        # The tail of a chat model's distribution is noise, which would pass for human variety.
        truncates = context.request.chat and self.fit_for == "metrics"
        spec = self.proposal or (_CHAT_PROPOSAL if truncates else "sample")
        return Proposal(spec, sampler_at(spec, self.temperature, context).temperature)


@dataclass(frozen=True)
class _Trial:
    position: Array
    features: Array
    solution: energy.Solution
    missed: float  # standard deviations past the tolerance, over all metrics


class _Fitter:
    """A pilot finds the knobs. A full draw then fits μ, and a second mends what is left."""

    def __init__(self, daemon: Daemon, evidence: Evidence, knobs: SearchSpace) -> None:
        self.daemon, self.evidence, self.knobs = daemon, evidence, knobs
        self.count = daemon.candidates or _FEW

    def fit(self) -> Fit:
        position, slopes = self._pilot()
        first = self._trial(position, self._draw("fit", position, turn=0))
        chosen, notes = self._mended(first, slopes), []
        count = chosen.features.shape[1]
        if count > self.count:
            notes.append(
                f"{self.count} candidates could not reach the targets, so it takes {count}."
            )
        if (silent := _silent_share(chosen.features)) > proposal_search.TOLERATED_SILENCE:
            notes.append(
                f"For {silent:.0%} of the prompts, no candidate had words to speak of. "
                "The figures reached leave those prompts out."
            )
        fit = self.evidence.report(chosen.solution, self.knobs.at(chosen.position), count)
        return replace(fit, notes=[*notes, *fit.notes])

    def _pilot(self) -> tuple[Array, Array]:
        evidence, knobs, total = self.evidence, self.knobs, len(self.evidence.prompts)
        if not knobs.free:
            return np.zeros(0), np.zeros((0, len(evidence.metrics) + 1))
        size = max(1, min(total // 2, int(np.clip(total // 4, *_PILOT_PROMPTS))))
        rounds = min(total // size, _MOST_ROUNDS)

        def draw(number: int, positions: Array) -> Array:
            title, prompts = f"pilot {number + 1}", slice(number, rounds * size, rounds)
            drawn = [
                evidence.draw(title, knobs.at(position), 1, prompts, turn=2 + corner)
                for corner, position in enumerate(positions)
            ]
            return np.concatenate(drawn, axis=1)

        return proposal_search.explore(
            draw, rounds, knobs.range, knobs.leaps, evidence.bounds, self.count
        )

    def _mended(self, first: _Trial, slopes: Array) -> _Trial:
        sample_size = first.solution.effective_sample_size
        is_sure = sample_size < (1 + proposal_search.least_sample_size(self.count)) / 2
        if not (first.missed or is_sure) or len(proposal_search.CORNERS) + 2 * self.count > _BUDGET:
            return first
        position, may_grow = first.position, first.missed and self.daemon.candidates is None
        if self.knobs.free:
            survey = proposal_search.Survey(
                proposal_search.with_emptiness(first.features), position[None], slopes
            )
            position = survey.best(
                np.array(2.0), self.knobs.range, self.evidence.bounds, self.count
            )
        if not may_grow and (np.abs(position - first.position) < 0.25).all():
            return first
        second = self._trial(position, self._draw("second fit", position, turn=1))
        best = min(first, second, key=lambda t: (t.missed, -t.solution.effective_sample_size))
        if not (best.missed and may_grow):
            return best
        # The budget has no room for a third draw, so the first is moved to where the second was.
        earlier = first.features
        if (position != first.position).any():
            earlier = proposal_search.moved_like(earlier, second.features)
        both = self._trial(position, np.concatenate([second.features, earlier], axis=1))
        helps = not both.missed or both.missed < best.missed - _NEARER
        return both if helps else best

    def _draw(self, title: str, position: Array, turn: int) -> Array:
        return self.evidence.draw(title, self.knobs.at(position), self.count, turn=turn)

    def _trial(self, position: Array, features: Array) -> _Trial:
        evidence, flagged = self.evidence, energy.with_missing_flags(features)
        bounds, tolerance = evidence.flagged_bounds, evidence.tolerances
        if self.daemon.ridge:
            solution = energy.fit_within(flagged, bounds, self.daemon.ridge)
        else:
            solution = energy.fit_gently(flagged, bounds, np.tile(tolerance, 2))
        # A constant metric misses by infinitely many standard deviations, whatever is done.
        misses = np.nan_to_num(np.abs(solution.miss[: len(tolerance)]), posinf=0) - tolerance
        # No target is worth saying nothing for.
        silence = 1000 * max(0.0, _silent_share(features) - proposal_search.TOLERATED_SILENCE)
        return _Trial(position, features, solution, misses.clip(min=0).sum() + silence)


def _silent_share(features: Array) -> float:
    """Of the prompts, those for which every candidate is ruled out."""
    return float(np.all(np.isinf(features).any(2), axis=1).mean())


@hookimpl
def register_decoders(register: Register) -> None:
    register("daemon", Daemon)
