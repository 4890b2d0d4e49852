"""The verdict names the rows that are nearest to human text, of those that have no flaw.

It reads only columns that no row was fitted to, and only the tests that the table has made.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from daemon_eval.api.metric import Metric, loss_of
from daemon_eval.results.results import Comparison, Row, Verdict
from daemon_eval.stats.significance import ALPHA
from daemon_eval.util.errors import listed

_MOST_NAMED = 4  # A sentence names this many rows, and counts the rest.
_MOST_PROMPTS = 1_000_000
_SLIGHT = 0.05  # This is a share of the more accurate row's figure.
_COSTLY = 1.5  # A row's cost is mentioned if it generates this many times another's tokens.

_listed = partial(listed, most=_MOST_NAMED)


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

    def test(self, one: str, other: str, column: str) -> Comparison | None:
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
            if better and abs(self.value(better, column) - self.value(row, column)) > _SLIGHT * abs(
                self.value(better, column)
            ):
                flaw = f"is clearly behind {better} on {column}"
                self.rows[row] = replace(self.rows[row], flaws=[flaw])


def verdict_of(evidence: Evidence) -> Verdict:
    """Choose the rows to recommend, and say why in a few sentences."""
    unused = [name for name, metric in evidence.fitted.items() if metric.role == "nearness"]
    if not evidence.nearness:
        reason = f"a row was fitted to {_listed(unused)}" if unused else "no row has a figure"
        return Verdict([], f"There is no verdict on nearness to human text, since {reason}.")
    best = evidence.best()
    if best:
        sentences = [*_leaders(best, evidence), *_costs(best, evidence)]
    else:
        sentences = ["No row can be recommended."]
    sentences += _passed_over(evidence)
    if tuned := [x for x in best if getattr(evidence.rows[x].tuning, "by_verdict", False)]:
        sentences.append(f"This same rule chose {_listed(tuned)}, on other prompts.")
    unused += [name for name, metric in evidence.fitted.items() if metric.role == "accuracy"]
    if unused:
        sentences.append(f"This leaves out {_listed(unused)}, which a row was fitted to.")
    return Verdict(best, " ".join(sentences))


def _leaders(best: Sequence[str], evidence: Evidence) -> Iterator[str]:
    """Name the nearest rows, and say how near they are and what would separate them."""
    first, *rest = best
    among = " of the rows with no flaw" * (len(evidence.sound()) < len(evidence.rows))
    if rest:
        yield (
            f"{_listed(best)} are the nearest to human text{among}, and this run cannot tell "
            "them apart."
        )
        yield from _prompts_needed(first, rest[: _MOST_NAMED - 1], evidence)
    elif len(evidence.sound()) > 1:
        yield f"{first} is the nearest to human text{among}."
    else:
        yield f"{first} is the only row with no flaw found."
    gaps = []
    for name in evidence.nearness:
        metric, figure = evidence.metrics[name], evidence.rows[first].metrics[name]
        ends = (figure.low, figure.high)
        if metric.floor is not None and None not in ends:
            best_end = min(loss_of(metric, end, None) for end in ends)
            excluded = best_end > loss_of(metric, metric.floor, None)
            percent = "%" * (metric.column_unit == "%")
            shown = f"{name} {figure.value:.1f}{percent} against {metric.floor:g}{percent}"
            gaps.append((excluded, shown))
    if gaps:
        figures = ", ".join(shown for _, shown in gaps)
        if any(excluded for excluded, _ in gaps):
            yield f"The text of {first} can still be told from human text ({figures})."
        else:
            yield f"These prompts do not show that {first} differs from human text ({figures})."


def _prompts_needed(first: str, others: Sequence[str], evidence: Evidence) -> Iterator[str]:
    column = evidence.nearness[0]
    tests = {other: evidence.test(first, other, column) for other in others}
    if not any(tests.values()):
        yield f"No test was possible: there are too few documents, or {column} has no test."
    needed = {other: test.prompts_needed for other, test in tests.items() if test}
    if counts := [f"{_rounded(n)} to separate it from {row}" for row, n in needed.items() if n]:
        counts[0] = counts[0].replace(" to separate it", f" prompts to separate {first}", 1)
        yield f"If the gaps hold, it would take {_listed(counts)}."
    if never := [row for row, count in needed.items() if not count]:
        yield (
            f"More prompts may never separate {first} from {_listed(never)}, since they are level "
            "or the featurisers disagree."
        )


def _costs(best: Sequence[str], evidence: Evidence) -> Iterator[str]:
    """Say what each recommended row gives up, beside the other rows that have no flaw."""
    sound, accuracy, has_any = evidence.sound(), evidence.accuracy, False
    tokens = {row: _tokens_per_text(evidence.rows[row]) for row in sound}
    for row in best[:_MOST_NAMED]:
        costs = []
        if accuracy and row in (ranked := evidence.ordered(sound, accuracy)):
            gap = abs(evidence.value(ranked[0], accuracy) - evidence.value(row, accuracy))
            if round(gap, 1):
                doubt = (
                    "" if evidence.beaten_by(row, ranked[:1], accuracy) else " (not significant)"
                )
                costs.append(f"is {gap:.1f} behind {ranked[0]} on {accuracy}{doubt}")
        lost = defaultdict[str, list[str]](list)
        for name in evidence.metrics:
            if name != accuracy and (better := evidence.beaten_by(row, sound, name)):
                lost[better].append(name)
        costs += [f"loses to {better} ({_listed(names)})" for better, names in lost.items()]
        cheapest = min(sound, key=lambda name: tokens[name] or float("inf"))
        if tokens[cheapest] and (ratio := tokens[row] / tokens[cheapest]) >= _COSTLY:
            costs.append(f"generates {ratio:.1f} times as many tokens as {cheapest}")
        if costs:
            has_any = True
            yield f"{row} {_listed(costs)}."
    if not has_any and len(sound) > 1 and len(best) == 1:
        yield "No other row without a flaw beats it in any independent column."


def _passed_over(evidence: Evidence) -> Iterator[str]:
    """Name the flawed rows, with those that share a flaw in one clause."""
    flawed = sorted((_listed(row.flaws), row.name) for row in evidence.rows.values() if row.flaws)
    clauses = []
    for flaw, group in groupby(flawed, key=lambda pair: pair[0]):
        names = [name for _, name in group]
        clauses.append(f"{_listed(names)}, {'each of ' * (len(names) > 1)}which {flaw}")
    if clauses:
        yield f"Passed over: {'; '.join(clauses)}."


def _tokens_per_text(row: Row) -> float:
    return (row.generated_tokens or 0) / row.texts


def _rounded(prompts: int) -> str:
    if prompts > _MOST_PROMPTS:
        return f"over {_MOST_PROMPTS:,}"
    return f"about {round(prompts, 2 - len(str(prompts))):,}"
