"""With one candidate, the settings alone must come as near to the targets as they can."""

from dataclasses import replace

import numpy as np

from daemon_eval_plugins.decoders.daemon.proposal_search import corners
from daemon_eval_plugins.decoders.daemon.regression import Regression
from daemon_eval_plugins.decoders.daemon.trials import FEWEST_ROUND_TEXTS, Trial, Trials

_ROUNDS, _ROUND_TEXTS = 3, 128
_WIDTH, _TRUST_RADIUS = 1.5, 4  # These are in strides.


def fit_one_candidate(trials: Trials) -> Trial:
    """Search in a few rounds, check the samples there, and correct by at most a stride."""
    space, position = trials.space, np.zeros(len(trials.space.dimensions))
    if not space.dimensions:
        return trials.checked(position)
    has_goal = np.array([goal is not None for goal in trials.data.goals])
    regression = Regression(trials.data.bounds, space.limits, has_goal)
    design = _WIDTH * corners(len(position))
    # The targets of a few prompts are too rough to be worth large rounds.
    texts = int(np.clip(len(trials.data.prompts) // 2, FEWEST_ROUND_TEXTS, _ROUND_TEXTS))
    for number in range(min(trials.rounds(texts), _ROUNDS)):
        positions = position + design
        features = trials.pilot(number, positions, texts)
        for corner, at in enumerate(positions):
            regression.add(at, features[:, [corner]])
        centre, position = position, regression.best_position(position, _TRUST_RADIUS)
        if (np.abs(position - centre) <= _WIDTH).all():
            if not regression.misses_a_goal(position):
                break
            design *= 2  # A wider box may show a slope that this one hid.
    trial = trials.checked(position)
    if trial.strength < 1:
        return trial
    regression.add(position, trial.features)
    last = regression.best_position(position, 1)
    moved = trials.fitted(last, regression.moved(trial.features, position, last))
    return replace(moved, notes=trial.notes)
