"""How far annotators agree with each other."""

from dataclasses import dataclass

from pandas import get_dummies

from daemon_eval.human.judgments import Judgments


@dataclass(frozen=True)
class Agreement:
    items: int  # that several annotators judged
    same: float  # how often two of them gave the same answer, in percent
    alpha: float | None  # Krippendorff's: nominal for pairs, and interval for the rest


def agreement(judgments: Judgments) -> Agreement | None:
    """From sums within units, since a matrix of annotators by units can be vast."""
    table = judgments.table
    table = table[(table["annotator"] == "") | ~table.duplicated(["unit", "annotator"])]
    table = table[table.duplicated("unit", keep=False)]
    if table.empty:
        return None
    units, sizes = table["unit"], table.groupby("unit")["unit"].transform("size")
    alike = table.groupby(["unit", "raw"])["unit"].transform("size")
    same = 100 * float(((alike - 1) / (sizes - 1)).mean())
    is_nominal = judgments.kind == "pairwise"
    values = get_dummies(table["value"], dtype=float) if is_nominal else table[["value"]]
    squares = ((values - values.groupby(units).transform("mean")) ** 2).sum(axis=1)
    observed, expected = (squares * sizes / (sizes - 1)).mean(), values.var().sum()
    alpha = float(1 - observed / expected) if table["value"].nunique() > 1 else None
    return Agreement(units.nunique(), same, alpha)
