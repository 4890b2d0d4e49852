"""What resampling adds to the log-probability of a human text."""

import numpy as np

from daemon_eval.energy.resample import Array, logsumexp


def log_gains(human: Array, candidates: Array) -> tuple[Array, Array]:
    """From log-weights shaped [prompts] and [prompts, M]: the EBM estimate, and the SIR bound.

    The estimate is optimistic, since the log of a mean of M weights underestimates log Z. The
    bound puts the human text in place of one candidate, and errs the other way.
    """
    log_count = np.log(candidates.shape[1])
    with_human = np.column_stack([human, candidates[:, :-1]])
    return human + log_count - logsumexp(candidates), human + log_count - logsumexp(with_human)
