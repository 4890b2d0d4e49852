"""The arithmetic of DAEMON's energy-based model, which works on arrays of features.

A feature is a metric's raw value for one text. NaN marks a missing value, and infinity an empty
text. `measure` makes such an array from texts.
"""

from daemon_eval.energy.bounds import Bounds, fit_largest_ridge, fit_nothing, fit_within
from daemon_eval.energy.dual import DualAscent
from daemon_eval.energy.features import check_measured, measure, target_bounds
from daemon_eval.energy.fit import RIDGE, Solution, fit_likelihood, fit_pooled, fit_sampler
from daemon_eval.energy.perplexity import log_gains
from daemon_eval.energy.resample import (
    Array,
    gaps,
    gumbel_scores,
    log_weights,
    means,
    pick,
    with_missing_flags,
)

__all__ = [
    "RIDGE",
    "Array",
    "Bounds",
    "DualAscent",
    "Solution",
    "check_measured",
    "fit_largest_ridge",
    "fit_likelihood",
    "fit_nothing",
    "fit_pooled",
    "fit_sampler",
    "fit_within",
    "gaps",
    "gumbel_scores",
    "log_gains",
    "log_weights",
    "means",
    "measure",
    "pick",
    "target_bounds",
    "with_missing_flags",
]
