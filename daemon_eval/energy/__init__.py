"""The energy-based model's arithmetic: arrays in, arrays out, and no language model.

Features are shaped [prompts, candidates, metrics]. NaN marks a missing value, and infinity
an empty text.
"""

from daemon_eval.energy.bounds import Bounds, fit_gently, fit_within
from daemon_eval.energy.dual import Dual
from daemon_eval.energy.fit import RIDGE, Solution, fit_likelihood, fit_pooled, fit_sampler
from daemon_eval.energy.perplexity import log_gains
from daemon_eval.energy.resample import (
    Array,
    gaps,
    log_weights,
    means,
    pick,
    race,
    softmax,
    with_missing_flags,
)

__all__ = [
    "RIDGE",
    "Array",
    "Bounds",
    "Dual",
    "Solution",
    "fit_gently",
    "fit_likelihood",
    "fit_pooled",
    "fit_sampler",
    "fit_within",
    "gaps",
    "log_gains",
    "log_weights",
    "means",
    "pick",
    "race",
    "softmax",
    "with_missing_flags",
]
