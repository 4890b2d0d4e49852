"""These two-sample statistics compare the features of paired human and generated texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daemon_eval import Jackknife

Array = NDArray[Any]
_KERNEL_ENTRIES = 2**22  # No more than this many entries of a kernel matrix are held at once.
_BANDWIDTH_SAMPLE = 2000
_FOLDS = 10


def standardised(human: Array, generated: Array) -> tuple[Array, Array]:
    """Scale both sets so that each feature of the human one has mean 0 and variance 1."""
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(human)
    return scaler.transform(human), scaler.transform(generated)


def squared_mmd(human: Array, generated: Array, documents: Sequence[str]) -> Jackknife:
    """Return the unbiased paired estimate of the squared MMD, under a Gaussian kernel.

    It is the mean of k(xi, xj) + k(yi, yj) − k(xi, yj) − k(xj, yi) over the pairs of prompts that
    are from different documents, since texts of one document are alike for another reason.
    """
    from sklearn.metrics.pairwise import rbf_kernel

    names, document_of = np.unique(documents, return_inverse=True)
    gamma, count = 1 / _bandwidth(human), len(human)
    row_sums, step = np.zeros(count), max(1, _KERNEL_ENTRIES // count)
    for start in range(0, count, step):
        # The terms are symmetric, so each block is paired only with itself and what follows it.
        rows, rest = slice(start, start + step), slice(start, None)
        terms = sum(
            (1 if left is right else -1) * rbf_kernel(left[rows], right[rest], gamma)
            for left in (human, generated)
            for right in (human, generated)
        )
        terms = np.where(document_of[rows, None] == document_of[rest], 0, terms)
        row_sums[rows] += terms.sum(1, dtype=float)
        row_sums[start + step :] += terms[:, step:].sum(0, dtype=float)
    sizes = np.bincount(document_of)
    sums, pairs = np.bincount(document_of, row_sums), sizes * (count - sizes)
    without = (sums.sum() - 2 * sums) / (pairs.sum() - 2 * pairs)
    return Jackknife(
        float(sums.sum() / pairs.sum()), dict(zip(names.tolist(), without.tolist(), strict=True))
    )


def _bandwidth(human: Array) -> float:
    """Return the median squared distance between different human texts."""
    from sklearn.metrics.pairwise import euclidean_distances

    sample = human[:: -(-len(human) // _BANDWIDTH_SAMPLE)].astype(float)
    distances = euclidean_distances(sample, squared=True)[np.triu_indices(len(sample), 1)]
    # Many references may be one text, such as "Yes", and the median must not then be zero.
    distances = distances[distances > 1e-6 * human.shape[1]]
    return float(np.median(distances)) if len(distances) else float(human.shape[1])


def human_picked(human: Array, generated: Array, documents: Sequence[str]) -> Array:
    """Return 1 where a ridge classifier picks a prompt's human text, 0 where not, and 0.5 on a tie.

    The classifier that judges a prompt has learnt only from other documents.
    """
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GroupKFold, cross_val_predict

    # Learning from differences leaves out all that the two texts owe to their prompt.
    differences = human - generated
    is_same = np.abs(differences).max(1) < 1e-2  # One text differs from itself only by rounding.
    classifier = Ridge(alpha=differences.shape[1], fit_intercept=False)
    folds = GroupKFold(min(_FOLDS, len(set(documents))))
    margins = cross_val_predict(
        classifier, differences, np.ones(len(human)), groups=documents, cv=folds
    )
    return np.asarray(np.where(is_same, 0.5, (1 + np.sign(margins)) / 2))
