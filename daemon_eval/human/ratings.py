"""Putting different annotators' ratings on one scale, without losing the systems' differences."""

import numpy as np
from pandas import DataFrame, Series, concat

from daemon_eval.human.offsets import OffsetModel, rating_counts

_LEAST_EFFICIENCY = 0.5
_LEAST_EVENNESS = 0.9  # the smallest efficiency factor, over the largest


def can_normalise(table: DataFrame) -> bool:
    """Say whether z-scores would keep the differences between systems in proportion."""
    return all(_is_balanced(own) for _, own in table.groupby("trait"))


def z_scores(table: DataFrame) -> Series:
    """Give each annotator's ratings of a trait mean 0 and standard deviation 1, or 0 if equal."""
    own = table.groupby(["annotator", "trait"])["raw"]
    scores = (table["raw"] - own.transform("mean")) / own.transform("std")
    return scores.where(own.transform("nunique") > 1, 0.0)


def without_offsets(table: DataFrame) -> Series:
    """Take from each rating what its annotator is estimated to add to every rating of the trait."""
    return concat(own["raw"] - OffsetModel(own).offsets for _, own in table.groupby("trait"))


def _is_balanced(table: DataFrame) -> bool:
    """An annotator's mean holds the quality of the systems that they saw, and a z-score removes it.

    The share of each contrast between systems that is left is a canonical efficiency factor of the
    block design. Where those are alike, every difference shrinks alike, and the order stands.
    """
    counts = rating_counts(table).to_numpy(float)
    if ((counts > 0).sum(axis=1) < 2).any():
        return False
    scaled = counts / np.sqrt(np.outer(counts.sum(axis=1), counts.sum(axis=0)))
    factors = 1 - np.linalg.eigvalsh(scaled.T @ scaled)[:-1]  # the last is the overall mean's
    return bool(factors.min() >= max(_LEAST_EFFICIENCY, _LEAST_EVENNESS * factors.max()))
