"""Putting different annotators' ratings on one scale, without losing the systems' differences.

Z-scores do that if the annotators saw like shares of the systems. Otherwise a mixed model
estimates how generous each annotator is, and that offset is taken off.
"""

import numpy as np
from pandas import DataFrame, Series, concat
from scipy.optimize import minimize_scalar
from scipy.sparse.csgraph import connected_components
from scipy.special import stdtr, stdtrit

from daemon_eval.energy import Array

_LEAST_EFFICIENCY = 0.5
_LEAST_EVENNESS = 0.9  # This bounds the ratio of the smallest efficiency factor to the largest.
_LOG_RATIOS = (-12, 12)  # These bound the ratio of the offsets' variance to the residuals'.
_TINY = 1e-12
# Annotators link two systems if they compare them as precisely as this share of each one's
# judgments would, kept within these numbers of judgments.
_LINKING_SHARE = 0.2
_LINKING_JUDGMENTS = (3, 10)


def can_normalise(table: DataFrame) -> bool:
    """Say whether z-scores would keep the differences between systems in proportion."""
    return all(_is_balanced(own) for _, own in table.groupby("trait"))


def z_scores(table: DataFrame, column: str = "raw") -> Series:
    """Give each annotator's ratings of a trait mean 0 and standard deviation 1, or 0 if equal.

    Another `column` gets the z-scores that its numbers would have among those ratings.
    """
    own = table.groupby(["annotator", "trait"])["raw"]
    scores = (table[column] - own.transform("mean")) / own.transform("std")
    return scores.where(own.transform("nunique") > 1, 0.0)


def without_offsets(table: DataFrame) -> Series:
    """Take from each rating what its annotator is estimated to add to every rating of the trait."""
    return concat(own["raw"] - OffsetModel(own).offsets for _, own in table.groupby("trait"))


def _is_balanced(table: DataFrame) -> bool:
    """Say whether z-scores would shrink every contrast between systems by a like factor."""
    # An annotator's mean holds the quality of the systems that they saw, and a z-score removes it.
    # The share of each contrast that is left is a canonical efficiency factor of the block design.
    counts = _rating_counts(table).to_numpy(float)
    if ((counts > 0).sum(axis=1) < 2).any():
        return False
    scaled = counts / np.sqrt(np.outer(counts.sum(axis=1), counts.sum(axis=0)))
    factors = 1 - np.linalg.eigvalsh(scaled.T @ scaled)[:-1]  # The last is the overall mean's.
    return bool(factors.min() >= max(_LEAST_EFFICIENCY, _LEAST_EVENNESS * factors.max()))


def _rating_counts(table: DataFrame) -> DataFrame:
    """Count each annotator's judgments of each system, as [annotators, systems]."""
    return table.groupby(["annotator", "system"]).size().unstack(fill_value=0)


def _linked_groups(table: DataFrame) -> Series:
    """Give a number to each group of systems that shared annotators put on one scale."""
    counts = _rating_counts(table)
    cells, totals = counts.to_numpy(float), counts.sum().to_numpy(float)
    information = np.diag(totals) - cells.T / cells.sum(axis=1) @ cells
    # The ridge leaves a vast variance between systems that nobody links.
    covariance = np.linalg.inv(information + 1e-6 * np.eye(len(totals)))
    variances = covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance
    enough = np.clip(_LINKING_SHARE * totals, *_LINKING_JUDGMENTS)
    is_linked = variances <= 1 / enough[:, None] + 1 / enough
    return Series(connected_components(is_linked)[1], counts.columns)


class OffsetModel:
    """The mixed model `raw = system's mean + annotator's random offset + noise`, fitted by REML.

    A few stray judgments must not set whole systems against each other. So an annotator has a
    separate offset in each group of linked systems, and `offsets` moves no group's mean.

    Attributes:
        offsets: The amount to take off each row's rating.
        is_confounded: Whether nothing shows how far the annotators differ, as when each system
            has one annotator of its own.
    """

    def __init__(self, table: DataFrame) -> None:
        groups = table["system"].map(_linked_groups(table))
        table = table.assign(annotator=table.groupby(["annotator", groups]).ngroup())
        counts = _rating_counts(table)
        self._columns = {name: at for at, name in enumerate(counts.columns)}
        self._counts = counts.to_numpy(float)
        self._system_counts, self._annotator_counts = (
            self._counts.sum(axis=0),
            self._counts.sum(axis=1),
        )
        centred = table["raw"] - table["raw"].mean()
        self._squares = float(centred @ centred)
        self._system_sums = centred.groupby(table["system"]).sum().to_numpy()
        self._annotator_sums = centred.groupby(table["annotator"]).sum().to_numpy()
        self._noise_df = max(1, len(table) - len(self._columns))
        self._offset_df = len(counts) - groups.nunique()
        self.is_confounded = self._offset_df == 0 and len(counts) > 1

        ratio = 0.0
        if self._offset_df and len(table) > len(counts):
            ratio = np.exp(minimize_scalar(self._deviance, bounds=_LOG_RATIOS).x)
        weights, information, self._means, residual = self._fit(ratio)
        offsets = weights * (self._annotator_sums - self._counts @ self._means)
        sizes = table.groupby("annotator")["raw"].transform("size")
        # A lone judgment's offset cannot be told from its text's quality.
        moved = (sizes > 1) & (table.groupby(groups)["system"].transform("nunique") > 1)
        by_row = Series(offsets[table["annotator"]], table.index).where(moved)
        self.offsets = (by_row - by_row.groupby(groups).transform("mean")).fillna(0.0)

        # The means' covariance has a part from the noise, and a part from the offsets.
        variance = residual / self._noise_df
        self._from_noise = np.diag(variance / self._system_counts)
        self._from_offsets = variance * np.linalg.inv(information) - self._from_noise
        # A group's mean keeps its annotators' offsets, each by their share of its judgments.
        kept = sizes.groupby(groups).transform("mean") / sizes.groupby(groups).transform("size")
        self._kept = ratio * variance * kept.groupby(table["system"]).first()

    def margin(self, system: str) -> float:
        """Return the half-width that the offsets' uncertainty adds to a mean's 95% interval."""
        variance = max(self._kept[system], self._from_offsets.diagonal()[self._columns[system]])
        return float(stdtrit(max(1, self._offset_df), 0.975) * np.sqrt(variance))

    def p_value(self, higher: str, lower: str) -> float:
        """Return the two-sided p of Welch's test, or 1 unless `higher` has the higher mean."""
        a, b = self._columns[higher], self._columns[lower]
        contrast = np.zeros(len(self._columns))
        contrast[[a, b]] = 1, -1
        difference = contrast @ self._means
        if difference <= 0 or (self.is_confounded and not self._counts[:, a] @ self._counts[:, b]):
            return 1.0
        noise, offsets = (contrast @ x @ contrast for x in (self._from_noise, self._from_offsets))
        df = (noise + offsets) ** 2 / (
            noise**2 / self._noise_df + offsets**2 / max(1, self._offset_df)
        )
        return float(2 * stdtr(df, -difference / np.sqrt(noise + offsets)))

    def _fit(self, ratio: float) -> tuple[Array, Array, Array, float]:
        """Solve generalised least squares from sums, which takes one equation for each system."""
        weights = ratio / (1 + ratio * self._annotator_counts)
        information = np.diag(self._system_counts) - self._counts.T * weights @ self._counts
        sums = self._system_sums - self._counts.T @ (weights * self._annotator_sums)
        means = np.linalg.solve(information, sums)
        residual = self._squares - weights @ self._annotator_sums**2 - means @ sums
        return weights, information, means, max(float(residual), _TINY)

    def _deviance(self, log_ratio: float) -> float:
        _, information, _, residual = self._fit(ratio := np.exp(log_ratio))
        penalty = np.log1p(ratio * self._annotator_counts).sum() + np.linalg.slogdet(information)[1]
        return float(self._noise_df * np.log(residual) + penalty)
