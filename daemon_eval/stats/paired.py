"""One paired test serves for many features of the same texts at once, such as their words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daemon_eval.energy import Array


def paired_z(own: Any, human: Any, prompts: Sequence[int], documents: Sequence[str]) -> Array:
    """Return a z statistic for each feature, which is positive if `own` has more of it.

    Each document counts once. For a feature that is 0 or 1, with a document for each text, this is
    McNemar's test.

    Args:
        own: A dense or sparse matrix, with a row for each text and a column for each feature.
        human: The same for each text's human counterpart.
        prompts: Each text's prompt, which its other samples share.
        documents: Each text's document.
    """
    from scipy.sparse import csr_array

    _, firsts, samples = np.unique(prompts, return_index=True, return_counts=True)
    by_prompt, by_document = _averaging(prompts), _averaging(np.asarray(documents)[firsts])
    own, human = csr_array(own), csr_array(human)
    differences = by_document @ (by_prompt @ (own - human))

    # Many samples against one human text give a skewed difference, whose observed variance can be
    # far too small. So the variance is at least that of choosing the human text at random among a
    # prompt's texts, as in the Cochran-Mantel-Haenszel test.
    def pooled(ours: Any, theirs: Any) -> Any:
        share = (1 / (samples + 1))[:, None]
        return csr_array((by_prompt @ ours) * (1 - share) + (by_prompt @ theirs) * share)

    weights = (by_document.sum(axis=0) * (samples + 1) / samples) ** 2
    permuted = weights @ (pooled(own**2, human**2) - pooled(own, human) ** 2)
    variance = np.maximum((differences**2).sum(axis=0), permuted)
    z: Array = differences.sum(axis=0) / np.sqrt(np.where(variance > 0, variance, np.inf))
    return z


def two_sided_p(z: Array) -> Array:
    """Return the p-value of each z statistic."""
    from scipy.special import ndtr

    p: Array = 2 * ndtr(-np.abs(z))
    return p


def _averaging(labels: Any) -> Any:
    """Return the sparse matrix that takes the mean of the rows with each label."""
    from scipy.sparse import csr_array

    _, group, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return csr_array((1 / sizes[group], (group, np.arange(len(group)))))
