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
from daemon_eval.corpus.plain import plain
from daemon_eval.energy import Array
from daemon_eval.human.judgments import Judgments
from daemon_eval.human.rates import duels, unit_means
from daemon_eval.human.resampling import percentile_interval, resampled_rows, unless_constant
from daemon_eval.stats.intervals import Tally
from daemon_eval.util.errors import UserError

CORRELATIONS = ("pearson", "spearman", "kendall")


@dataclass(frozen=True)
class Evidence:
    texts: Sequence[Text]  # each once
    judgments: Judgments  # whose columns `at`, or `at_a` and `at_b`, are places in `texts`

    @classmethod
    def of(cls, judgments: Judgments, reference: str = "reference") -> "Evidence":
        """The system named `reference` has none itself, and gives one to the items without."""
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
        given = [own or human.get(item) for own, item in table[["reference", "item"]].to_numpy()]
        places: dict[tuple[str, str, str | None], int] = {}
        texts, found = list[Text](), {at: list[int]() for *_, at in sides}
        for system, column, at in sides:
            rows = table[[system, "prompt", column, "columns"]].to_numpy()
            for (name, prompt, text, columns), own in zip(rows, given, strict=True):
                seen = (prompt, text, None if name == reference else own)
                if seen not in places:
                    places[seen] = len(texts)
                    texts.append(
                        Text(*seen, plain(columns) if isinstance(columns, Mapping) else {})
                    )
                found[at].append(places[seen])
        return cls(texts, replace(judgments, table=table.assign(**found)))

    def by_system(self) -> DataFrame:
        """A row for each text of each system: `system`, `at`, `item` and `cluster`."""
        table = self.judgments.table
        sides = [
            table[["item", "cluster"]].assign(system=table[system], at=table[at])
            for system, _, at in _sides(self.judgments)
        ]
        return concat(sides).drop_duplicates(["system", "item", "at"])

    def groups(self) -> NDArray[Any]:
        """A number for each text, shared by texts that any chain of clusters links."""
        texts, count = self.by_system(), len(self.texts)
        size = count + texts["cluster"].max() + 1
        links = coo_array(
            (np.ones(len(texts)), (texts["at"], count + texts["cluster"])), (size, size)
        )
        return np.asarray(connected_components(links, directed=False)[1][:count])

    def points(self, values: Array) -> tuple[Array, DataFrame]:
        """For each unit: its text's values, or its pair's difference; and its mean judgment."""
        units = unit_means(self.judgments.table)
        if self.judgments.kind == "pairwise":
            return values[units["at_a"]] - values[units["at_b"]], units
        return values[units["at"]], units

    def accuracy(self, values: Array) -> Estimate:
        """How often, in percent, the text that won has the higher value. Equal ones earn half."""
        decided = duels(self.judgments).query("value != 0")
        signs = np.sign(values[decided["at_a"]] - values[decided["at_b"]])
        if np.isnan(signs).all():
            return Estimate(None)
        hits = (1 + signs * decided["value"].to_numpy()) / 2
        tally = Tally.of(hits.tolist(), decided["cluster"].tolist())
        # A cluster with no value would count as one more in the jackknife.
        tally = Tally(tally.totals[tally.counts > 0], tally.counts[tally.counts > 0])
        return unless_constant(tally.estimate(lambda share: 100 * min(max(share, 0), 1)))

    def correlations(self, values: Array, draws: int) -> list[Estimate]:
        """Those of `CORRELATIONS`. A pair counts in both orders, since its order means nothing."""
        own, units = self.points(values)
        units = units.assign(own=own).dropna(subset="own")
        if len(units) < 3:
            return [Estimate(None)] * len(CORRELATIONS)
        if self.judgments.kind == "pairwise":
            units = concat([units, units.assign(own=-units["own"], value=-units["value"])])
        x, y, clusters = units["own"].to_numpy(), units["value"].to_numpy(), units["cluster"]
        drawn = np.array([coefficients(x[at], y[at]) for at in resampled_rows(clusters, draws)])
        return [
            percentile_interval(value, drawn[:, at], clusters.nunique())
            for at, value in enumerate(coefficients(x, y))
        ]


def coefficients(x: Array, y: Array) -> list[float]:
    """Those of `CORRELATIONS`, with Kendall's as τ-b, or NaN where there is none."""
    if len(x) < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return [np.nan] * len(CORRELATIONS)
    ranks = rankdata([x, y], axis=1)
    tau = kendalltau(x, y, method="asymptotic").statistic
    return [np.corrcoef(x, y)[0, 1], np.corrcoef(ranks)[0, 1], tau]


def _sides(judgments: Judgments) -> list[tuple[str, str, str]]:
    """The columns of a system, its text, and that text's place."""
    if judgments.kind == "pairwise":
        return [(side, f"text_{side}", f"at_{side}") for side in "ab"]
    return [("system", "text", "at")]
