"""The evidence decides which rows are nearest to human text, of those that have no flaw.

It reads only columns that no row was fitted to, and only the tests that the table has made.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from daemon_eval.api.metric import Metric, loss_of
from daemon_eval.results.results import Comparison, Row
from daemon_eval.stats.significance import ALPHA

_SLIGHT = 0.05  # This is a share of the better row's figure.


class Evidence:
    """The figures and tests of a table's independent columns.

    Attributes:
        rows: The systems' rows by name, of which any that is clearly less accurate has that flaw.
        nearness: The columns that measure nearness to human text. The first one decides.
        accuracy: The column that measures accuracy, if there is one.
    """

    def __init__(
        self, rows: Sequence[Row], metrics: Mapping[str, Metric], tests: Sequence[Comparison]
    ) -> None:
        self.rows = {row.name: row for row in rows if row.name != "reference"}
        self.human = next((row.metrics for row in rows if row.name == "reference"), {})
        self.fitted = {name: metrics[name] for row in rows for name in row.fitted}
        self.metrics = {
            name: metric
            for name, metric in metrics.items()
            if name not in self.fitted and any(self._has(row, name) for row in self.rows)
        }
        self.tests = {(test.metric, frozenset((test.a, test.b))): test for test in tests}
        tested = {test.metric for test in tests}
        nearness = [name for name, x in self.metrics.items() if x.role == "nearness"]
        self.nearness = sorted(nearness, key=lambda name: name not in tested)
        accuracies = [name for name, x in self.metrics.items() if x.role == "accuracy"]
        # Known answers are better evidence than the likeness to a human reply.
        accuracies.sort(key=lambda name: not getattr(metrics[name], "checks_answers", False))
        self.accuracy = accuracies[0] if accuracies else None
        for name in accuracies:
            self._mark_less_accurate(name)

    def sound(self) -> list[str]:
        """List the rows that have no flaw."""
        return [name for name, row in self.rows.items() if not row.flaws]

    def ordered(self, rows: Sequence[str], column: str) -> list[str]:
        """Return those of the rows that have a figure in the column, best first."""
        metric, human = self.metrics[column], getattr(self.human.get(column), "value", None)
        if metric.direction == "human" and human is None:
            return []
        measured = (row for row in rows if self._has(row, column))
        return sorted(measured, key=lambda row: loss_of(metric, self.value(row, column), human))

    def best(self) -> list[str]:
        """List the rows with no flaw that no other such row is clearly nearer than."""
        sound = self.ordered(self.sound(), self.nearness[0])
        return [row for row in sound if not self.beaten_by(row, sound, self.nearness[0])]

    def beaten_by(self, row: str, others: Sequence[str], column: str) -> str | None:
        """Return the best of the other rows that is significantly better in the column."""
        for other in self.ordered(others, column):
            test = self.test(row, other, column)
            if test and test.adjusted_p <= ALPHA and (test.difference > 0) == (test.a == row):
                return other
        return None

    def shortfall(self, row: str, better: str, column: str) -> float:
        """Return how far a row is behind a better one, or 0 if that is too slight to matter."""
        gap = abs(self.value(better, column) - self.value(row, column))
        return gap if gap > _SLIGHT * abs(self.value(better, column)) else 0.0

    def test(self, one: str, other: str, column: str) -> Comparison | None:
        """Return the test of two rows in a column, in whichever order it was made."""
        return self.tests.get((column, frozenset((one, other))))

    def value(self, row: str, column: str) -> float:
        return self.rows[row].metrics[column].value or 0.0

    def _has(self, row: str, column: str) -> bool:
        return getattr(self.rows[row].metrics.get(column), "value", None) is not None

    def _mark_less_accurate(self, column: str) -> None:
        sound = self.sound()
        for row in sound:
            better = self.beaten_by(row, sound, column)
            # Enough prompts make any gap significant, and a slight one must not decide.
            if better and self.shortfall(row, better, column):
                flaw = f"is clearly behind {better} on {column}"
                self.rows[row] = replace(self.rows[row], flaws=[flaw])
