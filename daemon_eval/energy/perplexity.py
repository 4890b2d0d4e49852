"""What resampling adds to the log-probability of a human text."""

import numpy as np

from daemon_eval.energy.resample import Array


def log_gains(human: Array, candidates: Array) -> tuple[Array, Array]:
    """Return the EBM estimate and the SIR bound of what each human text gains over the proposal.

    The estimate is optimistic, since the log of a mean of M weights underestimates log Z. The
    bound puts the human text in place of one candidate, and errs the other way.

    Args:
        human: The log-weight of each prompt's human text.
        candidates: The log-weights of the candidates, as [prompts, M].
    """
    from scipy.special import logsumexp

    scaled = human + np.log(candidates.shape[1])
    with_human = np.column_stack([human, candidates[:, :-1]])
    return scaled - logsumexp(candidates, axis=1), scaled - logsumexp(with_human, axis=1)
