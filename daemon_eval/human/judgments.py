"""Judgments of any kind as one table, in which a higher value is always better."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pandas import DataFrame

from daemon_eval.human.columns import Kind
from daemon_eval.util.errors import UserError


@dataclass(frozen=True)
class Judgments:
    """A table with a row for each judgment.

    The table has a column for each role in `columns.NAMES`, and also these:

    - `value` is 1, 0 or -1 for `a` against `b`, or minus the MQM penalty, or a rating. A rating is
      a z-score if `normalised` is true, and otherwise has its annotator's offset taken off.
    - `raw` is the rating or the penalty itself.
    - `lowest` and `highest` are the ends of a rating's scale. `lowest_value` and `highest_value`
      are those ends in the units of `value`.
    - `was_asked` is false for a tie that a sheet recorded by itself, between two equal texts.
    - `unit` is a number that the judgments of the same texts on the same trait share.
    - `cluster` is a number that judgments share if they are not independent.
    """

    kind: Kind
    table: DataFrame
    notes: Sequence[str] = ()
    normalised: bool = False

    def groups(self) -> Iterator[tuple[str, Judgments]]:
        """Yield a title and the judgments for each trait and `--by` value, given several."""
        keys = [
            key for key in ("trait", "by") if key in self.table and self.table[key].nunique() > 1
        ]
        for names, table in self.table.groupby(keys, sort=False) if keys else ():
            title = ", ".join(name or "(blank)" for name in names)
            yield title, replace(self, table=table, notes=())

    def without_disagreements(self, tolerance: float) -> Judgments:
        """Drop the units on which annotators differ. Ratings may differ by up to `tolerance`."""
        units = self.table.groupby("unit")["raw"]
        spread = units.transform("max") - units.transform("min")
        disputed = spread > (0 if self.kind == "pairwise" else tolerance + 1e-9)
        if disputed.all():
            raise UserError("The annotators disagree on every item. Keep the disagreements.")
        dropped = self.table["unit"][disputed].nunique()
        note = (
            f"Dropped {dropped:,} of {units.ngroups:,} items, with {disputed.sum():,} judgments, "
            "on which annotators disagree."
        )
        return replace(self, table=self.table[~disputed], notes=[*self.notes, note])

    def as_pairs(self) -> DataFrame:
        """Return pairwise outcomes. Ratings and penalties give one for any two texts of an item."""
        if self.kind == "pairwise":
            return self.table
        texts = unit_means(self.table).rename(columns={"system": "name"})
        shared = ["item", "trait", "cluster"]
        texts = texts.filter([*shared, "unit", "name", "value", "at"])
        pairs = texts.merge(texts, on=shared, suffixes=("_a", "_b")).query("unit_a < unit_b")
        outcomes = np.sign((pairs["value_a"] - pairs["value_b"]).round(9))
        return pairs.rename(columns={"name_a": "a", "name_b": "b"}).assign(value=outcomes)


def unit_means(table: DataFrame) -> DataFrame:
    """Return a row for each unit, with `value` and `raw` averaged over its annotators."""
    means = table.groupby("unit")[["value", "raw"]].transform("mean")
    return table.assign(**means).drop_duplicates("unit")
