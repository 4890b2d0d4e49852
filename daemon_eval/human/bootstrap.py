"""Bootstraps over whole clusters of judgments, and the intervals that they give."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, Series
from scipy.sparse import coo_array
from scipy.special import stdtrit

from daemon_eval.api.text import Estimate
from daemon_eval.energy import Array
from daemon_eval.stats.intervals import bundled

_FEWEST_CLUSTERS = 10  # With fewer, the percentiles of a bootstrap lie far too close.
_ROUNDING_ERROR = 1e-12


class BayesianBootstrap:
    """Random weights on clusters. No weight is ever 0, so no system drops out of a draw."""

    def __init__(self, clusters: Series, draws: int) -> None:
        names = clusters.unique()
        self._bundles = Series(np.array(bundled(names), dtype=int), names)
        self.count = int(self._bundles.max()) + 1
        self._random = np.random.default_rng(0)
        self._weights = self.draw_weights(draws, self.count)

    def draw_weights(self, draws: int, count: int) -> Array:
        """Draw new weights, as [1 + draws, count]. Row 0 is all ones, for the data as observed."""
        return np.vstack([np.ones(count), self._random.exponential(size=(draws, count))])

    def sums(self, clusters: Series, cells: NDArray[Any], values: Any, count: int) -> Array:
        """Return the weighted sum of the values in each of `count` cells, as [1 + draws, count]."""
        places = (cells, self._bundles[clusters].to_numpy())
        totals = coo_array((np.broadcast_to(values, len(cells)), places), (count, self.count))
        return np.asarray(totals.tocsr() @ self._weights.T).T

    def means(self, table: DataFrame, systems: list[str]) -> Array:
        """Return each system's weighted mean `value` or NaN, as [1 + draws, systems]."""
        table = table[table["system"].isin(systems)].dropna(subset="value")
        cells = table["system"].map({name: at for at, name in enumerate(systems)}).to_numpy(int)
        totals, counts = (
            self.sums(table["cluster"], cells, values, len(systems))
            for values in (table["value"].to_numpy(), 1.0)
        )
        return totals / np.where(counts > 0, counts, np.nan)


def resampled_rows(clusters: Series, draws: int) -> Iterator[NDArray[Any]]:
    """Yield the positions of the rows in each draw of the ordinary bootstrap."""
    codes, names = clusters.factorize()
    random, count = np.random.default_rng(0), len(names)
    for _ in range(draws):
        copies = np.bincount(random.integers(count, size=count), minlength=count)
        yield np.repeat(np.arange(len(codes)), copies[codes])


def t_interval(value: float, draws: Array, clusters: int) -> Estimate:
    """Return a 95% interval, widened for few clusters so that a plain mean gets the t interval."""
    if clusters < 2:
        return Estimate(value)
    error = float(draws.std(ddof=1) * np.sqrt((clusters + 1) / (clusters - 1)))
    margin = float(stdtrit(clusters - 1, 0.975)) * error
    return drop_empty_interval(Estimate(value, value - margin, value + margin, error))


def percentile_interval(value: float, draws: Array, clusters: int) -> Estimate:
    """Return the 95% percentile interval, given enough clusters. NaN stands for no figure."""
    if np.isnan(value):
        return Estimate(None)
    value = snapped_to_zero(value)
    if clusters < _FEWEST_CLUSTERS or np.isnan(draws).all():
        return Estimate(value)
    low, high = np.nanpercentile(draws, [2.5, 97.5]).tolist()
    return drop_empty_interval(Estimate(value, min(low, value), max(high, value)))


def snapped_to_zero(value: float) -> float:
    """Return 0 for a value that only rounding keeps from it, or it would print as -6.5e-17."""
    return 0.0 if abs(value) < _ROUNDING_ERROR else float(value)


def drop_empty_interval(figure: Estimate) -> Estimate:
    """Drop an interval of no width: clusters that all agree do not show that the next one will."""
    if (
        figure.low is None
        or figure.high is None
        or math.isclose(figure.low, figure.high, abs_tol=_ROUNDING_ERROR)
    ):
        return Estimate(figure.value)
    return figure
