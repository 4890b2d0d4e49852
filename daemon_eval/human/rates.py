"""Wins, ties and losses for each pair of systems, and whether they differ by more than chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame

from daemon_eval.human.judgments import Judgments
from daemon_eval.stats.significance import holm

_SMALLEST_P = 1e-10  # below this, the transform's rounding shows


@dataclass(frozen=True)
class Rates:
    a: str
    b: str
    wins: int  # of `a`
    ties: int
    losses: int
    clusters: int
    p: float
    adjusted_p: float  # by Holm's method, over all the pairs


def duels(judgments: Judgments) -> DataFrame:
    """Pairwise judgments as they are. Otherwise, every two texts for an item, by mean value."""
    if judgments.kind == "pairwise":
        return judgments.table
    texts = unit_means(judgments.table).rename(columns={"system": "name"})
    kept = [c for c in ("item", "trait", "cluster", "unit", "name", "value", "at") if c in texts]
    both = texts[kept].merge(texts[kept], on=["item", "trait", "cluster"], suffixes=("_a", "_b"))
    both = both[both["unit_a"] < both["unit_b"]].rename(columns={"name_a": "a", "name_b": "b"})
    return both.assign(value=np.sign((both["value_a"] - both["value_b"]).round(9)))


def unit_means(table: DataFrame) -> DataFrame:
    """A row for each unit, averaged over its annotators."""
    means = table.groupby("unit")[["value", "raw"]].transform("mean")
    return table.assign(**means).drop_duplicates("unit")


def rates(
    duels: DataFrame, order: Sequence[str], least_p: Callable[[str, str], float] | None = None
) -> list[Rates]:
    """`a` is the earlier in `order`. `least_p` is a second test, of a winner and a loser."""
    places = {name: place for place, name in enumerate(order)}
    a, b = (duels[side].map(places).to_numpy(int) for side in "ab")
    value = duels["value"].to_numpy(int) * np.sign(b - a)
    turned = DataFrame({"a": np.minimum(a, b), "b": np.maximum(a, b)})[a != b]
    value, clusters = value[a != b], duels["cluster"].to_numpy()[a != b]
    found = []
    for (first, second), rows in sorted(turned.groupby(["a", "b"]).indices.items()):
        sums = np.bincount(np.unique(clusters[rows], return_inverse=True)[1], value[rows])
        wins, ties, losses = np.bincount(1 - value[rows], minlength=3).tolist()
        p = sign_flip_p(sums.astype(int))
        if least_p:
            winner, loser = (first, second) if wins >= losses else (second, first)
            p = max(p, least_p(order[winner], order[loser]))
        found.append((order[first], order[second], wins, ties, losses, len(sums), p))
    adjusted = holm([each[-1] for each in found])
    return [Rates(*each, own) for each, own in zip(found, adjusted, strict=True)]


def sign_flip_p(sums: NDArray[Any]) -> float:
    """Exact and two-sided, if each cluster's wins less losses might as well have the other sign.

    With one judgment in each cluster, this is the sign test.
    """
    sizes, counts = np.unique(np.abs(sums), return_counts=True)
    length = int(sizes @ counts) + 1
    turns = np.exp(-2j * np.pi * np.outer(np.fft.rfftfreq(length), sizes))
    chances = np.fft.irfft((((1 + turns) / 2) ** counts).prod(axis=1), length)
    weaker = min(sums[sums > 0].sum(), -sums[sums < 0].sum())
    return float(np.clip(2 * chances[: weaker + 1].sum(), _SMALLEST_P, 1))
