"""`daemon` takes one candidate where that meets the targets, and more only where it must."""

from dataclasses import replace

import numpy as np

from daemon_eval import Fit
from daemon_eval_plugins.decoders.daemon.fitting import FitData
from daemon_eval_plugins.decoders.daemon.one_candidate import fit_one_candidate
from daemon_eval_plugins.decoders.daemon.proposal_search import CLEAR_MISS, MAX_EMPTY_SHARE
from daemon_eval_plugins.decoders.daemon.search_space import SearchSpace, must_answer
from daemon_eval_plugins.decoders.daemon.several_candidates import (
    FEW_CANDIDATES,
    MIN_GAIN,
    fit_several_candidates,
)
from daemon_eval_plugins.decoders.daemon.trials import Trial, Trials


def fit_on_samples(
    data: FitData, space: SearchSpace, candidates: int | None, ridge: float | None
) -> Fit:
    """Set the proposal's settings, and then μ, on the model's own samples.

    Args:
        data: The targets, and the source of samples.
        space: The settings that may be fitted.
        candidates: The number of candidates, if the user has fixed it.
        ridge: The penalty on μ, if the user has fixed it.
    """
    # One candidate cannot meet a target of the user's as exactly as resampling does.
    goals = data.context.constraints.goals.values()
    has_target = any(goal.at_least == goal.at_most for goal in goals)
    trials = Trials(data, space, candidates or (FEW_CANDIDATES if has_target else 1), ridge)
    if trials.count > 1:
        chosen = fit_several_candidates(trials, may_double=not candidates)
        return _report(trials, chosen, is_count_free=not candidates)
    one = fit_one_candidate(trials)
    if candidates or not needs_more(one, data):
        return _report(trials, one, is_count_free=not candidates)
    more = fit_several_candidates(replace(trials, count=FEW_CANDIDATES), may_double=True)
    gain = (one.misses - np.maximum(more.misses, more.tolerances)).clip(min=0)
    is_better = not more.missed or float(gain.sum()) > MIN_GAIN
    return _report(trials, more if is_better else one, is_count_free=is_better)


def needs_more(trial: Trial, data: FitData) -> bool:
    """Tell whether one candidate misses a constraint that is worth the cost of more."""
    constraints, excess = data.context.constraints, trial.misses - trial.tolerances
    is_named = [spec in constraints.named or spec in constraints.goals for spec in data.specs]
    # The default constraints would pick those replies that have least to do with the question.
    allowed = np.inf if must_answer(data.context) else CLEAR_MISS
    return bool((excess > np.where(is_named, 0, allowed)).any())


def _report(trials: Trials, chosen: Trial, is_count_free: bool) -> Fit:
    """Return a trial's `Fit`. `is_count_free` says that more candidates were, or are, an option."""
    data, count, notes = trials.data, chosen.features.shape[1], [*chosen.notes]
    if count > 1 and is_count_free:
        notes.append(f"One candidate cannot meet the targets, so it takes {count}.")
    if chosen.empty_share > MAX_EMPTY_SHARE:
        notes.append(
            f"For {chosen.empty_share:.0%} of the prompts, no candidate had words to speak of. "
            "The figures reached leave those prompts out."
        )
    proposal = trials.space.at(chosen.position, chosen.strength).parameters
    if count > 1:
        fit = data.report(chosen.solution, proposal, count)
        return replace(fit, notes=[*notes, *fit.notes])
    constraints = data.constraints(chosen.solution, chosen.tolerances)
    if missed := ", ".join(each.metric for each in constraints if not each.met):
        advice = " To pick among several by these metrics, name them with --constrain."
        notes.append(f"One candidate misses {missed}.{advice * is_count_free}")
    parameters, notes = {**proposal, "candidates": 1}, [*notes, *data.notes]
    return Fit(parameters, constraints, None, data.generated_tokens, notes, is_per_token=True)
