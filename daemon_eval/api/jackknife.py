"""A set metric earns intervals and paired tests by saying how each document moves its figure."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from daemon_eval.api.text import Text
from daemon_eval.util.digest import digest

_MOST_CALLS = 100


@dataclass(frozen=True)
class Jackknife:
    """A figure, with the figures that are left when each document is left out in turn.

    A `SetMetric` that returns one gets a 95% interval over documents, and paired tests between
    rows. The figure must change smoothly with the texts, as a mean does and a median does not.

    Attributes:
        value: The figure for all the texts, in the table's units.
        without: The figure without each document, by `Text.document`.
    """

    value: float
    without: Mapping[str, float]

    @classmethod
    def of(cls, statistic: Callable[[Sequence[Text]], float], texts: Sequence[Text]) -> Self:
        """Call a function on all the texts, and then without each document.

        Over 100 documents are left out in 100 groups, to limit the number of calls.

        Args:
            statistic: A function from texts to their figure. Do any costly work before it.
            texts: The texts that `SetMetric.score` was given.
        """
        names = [text.document for text in texts]
        if len(set(names)) > _MOST_CALLS:
            # A hash puts a document in the same group in every row, whichever texts have failed.
            names = [str(int(digest(name)[:8], 16) % _MOST_CALLS) for name in names]
        rest = {
            left_out: [text for text, name in zip(texts, names, strict=True) if name != left_out]
            for left_out in dict.fromkeys(names)
        }
        without = {name: float(statistic(kept)) for name, kept in rest.items() if kept}
        return cls(float(statistic(texts)), without)

    @classmethod
    def of_mean(cls, values: Sequence[float], texts: Sequence[Text]) -> Self:
        """Make one for a figure that is a mean over the texts.

        Args:
            values: A value for each text, in the table's units.
            texts: The texts that `SetMetric.score` was given.
        """
        by_document = defaultdict[str, list[float]](list)
        for value, text in zip(values, texts, strict=True):
            by_document[text.document].append(float(value))
        total, count = float(sum(values)), len(values)
        without = {
            name: (total - sum(own)) / (count - len(own))
            for name, own in by_document.items()
            if len(own) < count
        }
        return cls(total / count, without)

    @classmethod
    def averaged(cls, figures: Sequence[Jackknife]) -> Self:
        """Return the mean of several figures on the same documents, as of several seeds.

        :meta private:
        """
        names = dict.fromkeys(name for figure in figures for name in figure.without)
        without = {n: fmean(each.without.get(n, each.value) for each in figures) for n in names}
        return cls(fmean(each.value for each in figures), without)
