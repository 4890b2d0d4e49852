"""With several candidates, the settings need only bring the targets within the reach of μ."""

from dataclasses import replace
from functools import partial

import numpy as np

from daemon_eval.energy import Array
from daemon_eval_plugins.decoders.daemon import proposal_search
from daemon_eval_plugins.decoders.daemon.proposal_search import ResponseSurface
from daemon_eval_plugins.decoders.daemon.trials import Trial, Trials

FEW_CANDIDATES, MORE_CANDIDATES = 4, 8
MIN_GAIN = 0.1  # More candidates must come this many standard deviations nearer to be worth it.
_BUDGET = 12  # A second draw is made only if the fit then has at most this many texts per prompt.
_MAX_ROUNDS, _ROUND_TEXTS = 6, 256


def fit_several_candidates(trials: Trials, may_double: bool) -> Trial:
    """Find settings from which a few candidates reach the targets, and fit μ there."""
    space = trials.space
    position, slopes = np.zeros(0), np.zeros((0, len(trials.data.metrics) + 1))
    if space.dimensions:
        position, slopes = proposal_search.search(
            partial(trials.pilot, texts=_ROUND_TEXTS),
            min(trials.rounds(_ROUND_TEXTS), _MAX_ROUNDS),
            space.limits,
            space.jumps,
            trials.data.bounds,
            trials.count,
        )
    first = trials.checked(position)
    best = _corrected(trials, first, slopes, may_double) if first.strength == 1 else first
    return replace(best, notes=first.notes)


def _corrected(trials: Trials, first: Trial, slopes: Array, may_double: bool) -> Trial:
    """Draw again if the first trial misses or leaves too little to chance; keep the best."""
    sample_size = first.solution.effective_sample_size
    is_too_certain = sample_size < (1 + proposal_search.min_sample_size(trials.count)) / 2
    is_affordable = FEW_CANDIDATES + 2 * trials.count <= _BUDGET
    if not (is_affordable and (first.missed or is_too_certain)):
        return first
    position, may_grow = first.position, first.missed and may_double
    if trials.space.dimensions:
        here = ResponseSurface(
            proposal_search.with_empty_flag(first.features), position[None], slopes
        )
        position = here.best_position(
            np.array(2.0), trials.space.limits, trials.data.bounds, trials.count
        )
    if not may_grow and (np.abs(position - first.position) < 0.25).all():
        return first
    second = trials.fitted(position, trials.draw("second fit", position, stream=1))
    best = min(first, second, key=lambda t: (t.missed, -t.solution.effective_sample_size))
    if not (best.missed and may_grow):
        return best
    # The budget has no room for a third draw, so the first is moved to where the second was.
    earlier = first.features
    if (position != first.position).any():
        earlier = proposal_search.shifted_to_means_of(earlier, second.features)
    both = trials.fitted(position, np.concatenate([second.features, earlier], axis=1))
    helps = not both.missed or both.missed < best.missed - MIN_GAIN
    return both if helps else best
