"""Telling a generous annotator from a good system, by a mixed model with an offset for each."""

import numpy as np
from pandas import DataFrame, Series
from scipy.optimize import minimize_scalar
from scipy.sparse.csgraph import connected_components
from scipy.special import stdtr, stdtrit

from daemon_eval.energy import Array

_LOG_RATIOS = (-12, 12)  # the bounds on the offsets' variance, over the residuals'
_TINY = 1e-12
# Annotators link two systems if they compare them as precisely as this share of each one's
# judgments would, kept within these numbers of judgments.
_LINKING_SHARE = 0.2
_LINKING_JUDGMENTS = (3, 10)


def rating_counts(table: DataFrame) -> DataFrame:
    """Count each annotator's judgments of each system: [annotators, systems]."""
    return table.groupby(["annotator", "system"]).size().unstack(fill_value=0)


def _linked_groups(table: DataFrame) -> Series:
    """Give a number to each group of systems that shared annotators put on one scale."""
    counts = rating_counts(table)
    cells, totals = counts.to_numpy(float), counts.sum().to_numpy(float)
    information = np.diag(totals) - cells.T / cells.sum(axis=1) @ cells
    # The ridge leaves a vast variance between systems that nobody links.
    covariance = np.linalg.inv(information + 1e-6 * np.eye(len(totals)))
    variances = covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance
    enough = np.clip(_LINKING_SHARE * totals, *_LINKING_JUDGMENTS)
    is_linked = variances <= 1 / enough[:, None] + 1 / enough
    return Series(connected_components(is_linked)[1], counts.columns)


class OffsetModel:
    """The model is `raw = system's mean + annotator's random offset + noise`, fitted by REML.

    A few stray judgments must not set whole systems against each other. So an annotator has a
    separate offset in each group of linked systems, and `offsets` moves no group's mean.
    """

    def __init__(self, table: DataFrame) -> None:
        groups = table["system"].map(_linked_groups(table))
        table = table.assign(annotator=table.groupby(["annotator", groups]).ngroup())
        counts = rating_counts(table)
        self._places = {name: place for place, name in enumerate(counts.columns)}
        self._counts = counts.to_numpy(float)
        self._of_systems, self._of_annotators = self._counts.sum(axis=0), self._counts.sum(axis=1)
        centred = table["raw"] - table["raw"].mean()
        self._squares = float(centred @ centred)
        self._system_sums = centred.groupby(table["system"]).sum().to_numpy()
        self._annotator_sums = centred.groupby(table["annotator"]).sum().to_numpy()
        self._noise_df = max(1, len(table) - len(self._places))
        self._offset_df = len(counts) - groups.nunique()
        # Then nothing shows how far annotators differ, as when each system has one of its own.
        self.is_confounded = self._offset_df == 0 and len(counts) > 1

        ratio = 0.0
        if self._offset_df and len(table) > len(counts):
            ratio = np.exp(minimize_scalar(self._deviance, bounds=_LOG_RATIOS).x)
        weights, information, self._means, residual = self._fit(ratio)
        offsets = weights * (self._annotator_sums - self._counts @ self._means)
        sizes = table.groupby("annotator")["raw"].transform("size")
        # A lone judgment's offset cannot be told from its text's quality.
        moved = (sizes > 1) & (table.groupby(groups)["system"].transform("nunique") > 1)
        own = Series(offsets[table["annotator"]], table.index).where(moved)
        self.offsets = (own - own.groupby(groups).transform("mean")).fillna(0.0)  # for each row

        # The means' covariance has a part from the noise, and a part from the offsets.
        variance = residual / self._noise_df
        self._from_noise = np.diag(variance / self._of_systems)
        self._from_offsets = variance * np.linalg.inv(information) - self._from_noise
        # A group's mean keeps its annotators' offsets, each by their share of its judgments.
        kept = sizes.groupby(groups).transform("mean") / sizes.groupby(groups).transform("size")
        self._kept = ratio * variance * kept.groupby(table["system"]).first()

    def margin(self, system: str) -> float:
        """Return the half-width that the offsets' uncertainty adds to a mean's 95% interval."""
        variance = max(self._kept[system], self._from_offsets.diagonal()[self._places[system]])
        return float(stdtrit(max(1, self._offset_df), 0.975) * np.sqrt(variance))

    def p(self, higher: str, lower: str) -> float:
        """Return the two-sided p of Welch's test, or 1 unless `higher` has the higher mean."""
        a, b = self._places[higher], self._places[lower]
        contrast = np.zeros(len(self._places))
        contrast[[a, b]] = 1, -1
        difference = contrast @ self._means
        if difference <= 0 or (self.is_confounded and not self._counts[:, a] @ self._counts[:, b]):
            return 1.0
        noise, offsets = (contrast @ x @ contrast for x in (self._from_noise, self._from_offsets))
        df = (noise + offsets) ** 2 / (
            noise**2 / self._noise_df + offsets**2 / max(1, self._offset_df)
        )
        return float(2 * stdtr(df, -difference / np.sqrt(noise + offsets)))

    def _information(self, weights: Array) -> Array:
        return np.asarray(np.diag(self._of_systems) - self._counts.T * weights @ self._counts)

    def _fit(self, ratio: float) -> tuple[Array, Array, Array, float]:
        """Solve generalised least squares from sums, which takes one equation for each system."""
        weights = ratio / (1 + ratio * self._of_annotators)
        information = self._information(weights)
        sums = self._system_sums - self._counts.T @ (weights * self._annotator_sums)
        means = np.linalg.solve(information, sums)
        residual = self._squares - weights @ self._annotator_sums**2 - means @ sums
        return weights, information, means, max(float(residual), _TINY)

    def _deviance(self, log_ratio: float) -> float:
        _, information, _, residual = self._fit(ratio := np.exp(log_ratio))
        penalty = np.log1p(ratio * self._of_annotators).sum() + np.linalg.slogdet(information)[1]
        return float(self._noise_df * np.log(residual) + penalty)
