"""Intervals treat each document as one observation, since its texts are correlated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from daemon_eval.api.jackknife import Jackknife
from daemon_eval.api.text import Estimate
from daemon_eval.energy import Array

_MAX_GROUPS = 1000


@dataclass(frozen=True)
class Tally:
    """Each document's total and count of values. Their ratio is a mean per text or per token."""

    totals: Array
    counts: Array

    @classmethod
    def of(
        cls,
        values: Sequence[float | None],
        documents: Sequence[str],
        counts: Sequence[int] | None = None,
    ) -> Tally:
        """Sum the values by document, leaving out None. `counts` gives each text's tokens.

        With several seeds, the values go through `documents` once for each seed.
        """
        index = np.resize(np.unique(documents, return_inverse=True)[1], len(values))
        numbers = np.array(values, dtype=float)
        present = ~np.isnan(numbers) * (1 if counts is None else np.array(counts))
        return cls(
            *(np.bincount(index, x).astype(float) for x in (np.nan_to_num(numbers), present))
        )

    @property
    def documents(self) -> int:
        """The number of documents that have a value."""
        return int(np.count_nonzero(self.counts))

    @property
    def mean(self) -> float:
        return float(self.totals.sum() / self.counts.sum())

    def estimate(self, display: Callable[[float], float]) -> Estimate:
        """Return the mean with its 95% interval, which `display` turns into table units."""
        if self.documents < 2:
            return Estimate(display(self.mean) if self.documents else None)
        means = self.without_each()
        margin = half_width(means, self.documents)
        value, low, high = (display(self.mean + shift) for shift in (0, -margin, margin))
        shown = np.array([display(mean) for mean in means.tolist()])
        return Estimate(value, low, high, standard_error(shown))

    def without_each(self) -> Array:
        """Return the mean with each document left out in turn, for the jackknife."""
        means: Array = (self.totals.sum() - self.totals) / (self.counts.sum() - self.counts)
        return means

    def sums(self, weights: Array) -> Array:
        """Return the total and the count under each row of document weights, shaped [2, rows]."""
        return np.stack([weights @ self.totals, weights @ self.counts])


def standard_error(without_each: Array) -> float:
    """Return the jackknife standard error, which holds for documents of uneven size."""
    return float(np.sqrt((len(without_each) - 1) * without_each.var()))


def half_width(without_each: Array, documents: int, alpha: float = 0.05) -> float:
    """Return half the width of a t interval, from the leave-one-out means."""
    from scipy.special import stdtrit

    return float(stdtrit(documents - 1, 1 - alpha / 2)) * standard_error(without_each)


def jackknife_estimate(figure: Jackknife, bounds: tuple[float, float]) -> Estimate:
    """Return a set's figure with its 95% t interval, which is kept within the bounds."""
    without_each = np.array([*figure.without.values()])
    if len(without_each) < 2:
        return Estimate(figure.value)
    margin = half_width(without_each, len(without_each))
    low, high = np.clip([figure.value - margin, figure.value + margin], *bounds).tolist()
    return Estimate(figure.value, low, high, standard_error(without_each))


def bundled(documents: Sequence[str]) -> list[str]:
    """Group the documents into at most 1,000, which are as independent and resample faster."""
    return [str(index % _MAX_GROUPS) for index in np.unique(documents, return_inverse=True)[1]]
