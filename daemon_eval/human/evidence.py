"""The texts that were judged, and how well any numbers given to them agree with the judgments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, concat
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import kendalltau, rankdata

from daemon_eval.api.text import Estimate, Text
from daemon_eval.corpus.normalize import to_json_value
from daemon_eval.energy import Array
from daemon_eval.human.bootstrap import drop_empty_interval, percentile_interval, resampled_rows
from daemon_eval.human.judgments import Judgments, unit_means
from daemon_eval.stats.intervals import Tally
from daemon_eval.util.errors import UserError


@dataclass(frozen=True)
class Evidence:
    """Judgments together with the texts that they judge, for testing or training a metric.

    Attributes:
        texts: Each judged text, once.
        judgments: The judgments. The column `at` of their table, or `at_a` and `at_b` for pairs,
            gives the index of the judged text in `texts`.
    """

    texts: Sequence[Text]
    judgments: Judgments

    @classmethod
    def of(cls, judgments: Judgments, reference: str = "reference") -> Evidence:
        """Collect the texts of some judgments.

        Args:
            judgments: The result of `read_judgments`.
            reference: The system whose texts serve as references, for the items that have none.
                Its own texts get no reference.
        """
        table = judgments.table
        for where in table["where"][~table["has_texts"]]:
            needed = "text_a and text_b" if judgments.kind == "pairwise" else "text"
            raise UserError(
                f"{where} lacks the judged texts. Add the columns prompt, {needed}, as plain text, "
                "or name them with --field."
            )
        sides = _sides(judgments)
        human = {
            item: text
            for system, column, _ in sides
            for item, text in table.loc[table[system] == reference, ["item", column]].to_numpy()
        }
        references = [
            given or human.get(item) for given, item in table[["reference", "item"]].to_numpy()
        ]
        places: dict[tuple[str, str, str | None], int] = {}
        texts, found = list[Text](), {at: list[int]() for *_, at in sides}
        for system, column, at in sides:
            rows = table[[system, "prompt", column, "columns"]].to_numpy()
            for (name, prompt, text, columns), human_text in zip(rows, references, strict=True):
                seen = (prompt, text, None if name == reference else human_text)
                if seen not in places:
                    places[seen] = len(texts)
                    texts.append(
                        Text(*seen, to_json_value(columns) if isinstance(columns, Mapping) else {})
                    )
                found[at].append(places[seen])
        return cls(texts, replace(judgments, table=table.assign(**found)))

    def by_system(self) -> DataFrame:
        """Return a row for each text of each system, with `system`, `at`, `item` and `cluster`."""
        table = self.judgments.table
        sides = [
            table[["item", "cluster"]].assign(system=table[system], at=table[at])
            for system, _, at in _sides(self.judgments)
        ]
        return concat(sides).drop_duplicates(["system", "item", "at"])

    def groups(self) -> NDArray[Any]:
        """Return a number for each text, which texts share if a chain of clusters links them."""
        texts, count = self.by_system(), len(self.texts)
        size = count + texts["cluster"].max() + 1
        links = coo_array(
            (np.ones(len(texts)), (texts["at"], count + texts["cluster"])), (size, size)
        )
        return np.asarray(connected_components(links, directed=False)[1][:count])

    def points(self, values: Array) -> tuple[Array, DataFrame]:
        """Line values up with the mean judgment of each judged text or pair.

        Args:
            values: A number, or a row of numbers, for each of `texts`.

        Returns:
            The values of each text or the difference within each pair, and a table whose column
            `value` holds the matching mean judgments.
        """
        units = unit_means(self.judgments.table.query("was_asked"))
        if self.judgments.kind == "pairwise":
            return values[units["at_a"]] - values[units["at_b"]], units
        return values[units["at"]], units

    def accuracy(self, values: Array) -> Estimate:
        """Return how often, in percent, the text that won has the higher value.

        Args:
            values: A number or NaN for each of `texts`. Two equal numbers earn half a point.
        """
        decided = self.judgments.as_pairs().query("value != 0")
        signs = np.sign(values[decided["at_a"]] - values[decided["at_b"]])
        if np.isnan(signs).all():
            return Estimate(None)
        hits = (1 + signs * decided["value"].to_numpy()) / 2
        tally = Tally.of(hits.tolist(), decided["cluster"].tolist())
        # A cluster with no value would count as one more in the jackknife.
        tally = Tally(tally.totals[tally.counts > 0], tally.counts[tally.counts > 0])
        return drop_empty_interval(tally.estimate(lambda share: 100 * min(max(share, 0), 1)))

    def correlations(self, values: Array, draws: int) -> list[Estimate]:
        """Return Pearson's, Spearman's and Kendall's correlations with the mean judgments.

        Args:
            values: A number or NaN for each of `texts`.
            draws: The number of bootstrap draws behind the intervals.
        """
        predicted, units = self.points(values)
        units = units.assign(predicted=predicted).dropna(subset="predicted")
        if len(units) < 3:
            return [Estimate(None)] * 3
        if self.judgments.kind == "pairwise":
            # A pair counts in both orders, since its order means nothing.
            units = concat(
                [units, units.assign(predicted=-units["predicted"], value=-units["value"])]
            )
        x, y = units["predicted"].to_numpy(), units["value"].to_numpy()
        clusters = units["cluster"]
        drawn = np.array([coefficients(x[at], y[at]) for at in resampled_rows(clusters, draws)])
        return [
            percentile_interval(value, drawn[:, at], clusters.nunique())
            for at, value in enumerate(coefficients(x, y))
        ]


def coefficients(x: Array, y: Array) -> list[float]:
    """Return Pearson's, Spearman's and Kendall's (τ-b) correlations, or NaN if undefined."""
    if len(x) < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return [np.nan] * 3
    ranks = rankdata([x, y], axis=1)
    tau = kendalltau(x, y, method="asymptotic").statistic
    return [np.corrcoef(x, y)[0, 1], np.corrcoef(ranks)[0, 1], tau]


def _sides(judgments: Judgments) -> list[tuple[str, str, str]]:
    """Name the columns of each side's system, its text, and that text's index."""
    if judgments.kind == "pairwise":
        return [(side, f"text_{side}", f"at_{side}") for side in "ab"]
    return [("system", "text", "at")]
