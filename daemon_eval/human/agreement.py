"""Measuring how far annotators agree with each other."""

from dataclasses import dataclass

from pandas import DataFrame, Series, concat, get_dummies

from daemon_eval.human.bootstrap import snapped_to_zero
from daemon_eval.human.judgments import Judgments


@dataclass(frozen=True)
class Agreement:
    """The agreement of annotators who judged the same texts.

    Attributes:
        items: The number of items that several annotators judged.
        same: How often two of them gave the same answer, in percent.
        alpha: Krippendorff's α, which is nominal for pairs and interval otherwise.
    """

    items: int
    same: float
    alpha: float | None


def agreement(judgments: Judgments) -> Agreement | None:
    """Measure the agreement, or return None if nothing was judged twice."""
    # This works from sums within units, since evalica's matrix of annotators by units can be vast.
    table = judgments.table.query("was_asked")
    table = table[(table["annotator"] == "") | ~table.duplicated(["unit", "annotator"])]
    table = table[table.duplicated("unit", keep=False)]
    if table.empty:
        return None
    units, sizes = table["unit"], table.groupby("unit")["unit"].transform("size")
    alike = table.groupby(["unit", "raw"])["unit"].transform("size")
    same = 100 * float(((alike - 1) / (sizes - 1)).mean())
    is_nominal = judgments.kind == "pairwise"
    # Offsets are fitted to the same ratings, so taking them off would flatter the agreement.
    numbers = table["value" if judgments.normalised else "raw"]
    answers = _with_stronger_first(table) if is_nominal else numbers
    values = get_dummies(answers, dtype=float) if is_nominal else answers.to_frame()
    squares = ((values - values.groupby(units).transform("mean")) ** 2).sum(axis=1)
    observed, expected = (squares * sizes / (sizes - 1)).mean(), values.var().sum()
    alpha = snapped_to_zero(1 - observed / expected) if answers.nunique() > 1 else None
    return Agreement(units.nunique(), same, alpha)


def _with_stronger_first(table: DataFrame) -> Series:
    """Put each pair's stronger system first, so that names do not decide the chance agreement."""
    values = table["value"]
    sides = concat([values.set_axis(table["a"]), -values.set_axis(table["b"])])
    strengths = sides.groupby(level=0).mean()
    return values.where(table["a"].map(strengths) >= table["b"].map(strengths), -values)
