"""Fitting Bradley-Terry strengths and Elo ratings with evalica, over resampled clusters."""

from typing import Any

import evalica
import numpy as np
from pandas import DataFrame, Index, RangeIndex
from scipy.sparse.csgraph import connected_components

from daemon_eval.energy import Array
from daemon_eval.human.bootstrap import BayesianBootstrap, resampled_rows

_WINNERS = np.array([evalica.Winner.Y, evalica.Winner.Draw, evalica.Winner.X])


class Tournament:
    """The systems that pairwise judgments put on one scale.

    Attributes:
        systems: The names of those systems, in alphabetical order.
        table: The judgments between them.
        bounded: Those whose strength is finite without any added tie, and so has an interval.
        notes: Sentences on the systems that are left out or not bounded.
    """

    def __init__(self, table: DataFrame) -> None:
        self.notes: list[str] = []
        self._set_table(table)
        count, groups = connected_components(self._not_lost, connection="weak")
        if count > 1:
            named = sorted((self._names(groups == each) for each in range(count)), key=len)
            scored = named[-1] if len(named[-1]) > len(named[-2]) else []
            self.notes.append(
                "These groups were never compared with each other, so they have no common scale: "
                f"{'; '.join(map(', '.join, named))}. "
                f"{'Only the largest' if scored else 'None'} has scores. Judge pairs across them."
            )
            self._set_table(table[table["a"].isin(scored)])
        count, groups = connected_components(self._not_lost, connection="strong")
        self._is_unbounded = count > 1
        # Only the largest group that beat each other, if there is one, has two ends to an interval.
        sizes = np.bincount(groups)[groups]
        largest = sizes == sizes.max(initial=0)
        self.bounded = self._names(largest) if largest.sum() == sizes.max(initial=0) else []
        if self._is_unbounded:
            across = self._not_lost & (groups[:, None] != groups)
            unbeaten, winless = (
                ", ".join(self._names(~np.isin(groups, groups[across.any(axis)])))
                for axis in (0, 1)
            )
            self.notes.append(
                f"Never beaten by the rest: {unbeaten}. Never beat the rest: {winless}. So the "
                "Bradley-Terry strengths have no finite value, and those shown add one tie to "
                "each pair that met. Those that rest on that tie have no interval."
            )

    def log_strengths(self, bootstrap: BayesianBootstrap) -> Array:
        """Return log-strengths centred on 0, as [1 + draws, systems]. A tie is half a win."""
        size, table = len(self.systems), self.table
        cells = np.concatenate([self._a * size + self._b, self._b * size + self._a])
        met, cells = np.unique(cells, return_inverse=True)
        shares = np.concatenate([1 + self._values, 1 - self._values]) / 2
        clusters = table["cluster"].iloc[np.tile(np.arange(len(table)), 2)]
        wins = bootstrap.sums(clusters, cells, shares, len(met))
        if self._is_unbounded:
            wins = wins + bootstrap.draw_weights(len(wins) - 1, len(met)) / 2
        winners, losers, index = Index(met // size), Index(met % size), RangeIndex(size)
        outcomes = [evalica.Winner.X] * len(met)
        fits = (
            evalica.bradley_terry(winners, losers, outcomes, index, weights.tolist(), limit=10_000)
            for weights in wins
        )
        logs = np.log([fit.scores.sort_index().to_numpy() for fit in fits])
        centred: Array = logs - logs.mean(axis=1, keepdims=True)
        return centred

    def elo(self, draws: int) -> Array:
        """Return ratings as [draws, systems]. Order matters to Elo, so each draw is shuffled."""
        random, index = np.random.default_rng(0), RangeIndex(len(self.systems))
        outcomes, ratings = _WINNERS[self._values + 1], []
        for rows in map(random.permutation, resampled_rows(self.table["cluster"], draws)):
            played = evalica.elo(self._a[rows], self._b[rows], outcomes[rows].tolist(), index)
            ratings.append(played.scores.sort_index().to_numpy())
        return np.array(ratings)

    def _set_table(self, table: DataFrame) -> None:
        self.table, self.systems = table, sorted({*table["a"].unique(), *table["b"].unique()})
        self._a, self._b = (Index(self.systems).get_indexer(table[side]) for side in "ab")
        self._values = table["value"].to_numpy(int)
        self._not_lost = np.zeros((len(self.systems), len(self.systems)), dtype=bool)
        self._not_lost[self._a[self._values >= 0], self._b[self._values >= 0]] = True
        self._not_lost[self._b[self._values <= 0], self._a[self._values <= 0]] = True

    def _names(self, chosen: Any) -> list[str]:
        return [name for name, is_in in zip(self.systems, chosen, strict=True) if is_in]
