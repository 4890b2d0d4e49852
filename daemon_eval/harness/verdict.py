"""The verdict puts a table's evidence into a few plain sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from daemon_eval.api.metric import loss_of
from daemon_eval.harness.evidence import Evidence
from daemon_eval.results.results import Row, Verdict
from daemon_eval.util.errors import listed

_MOST_NAMED = 4  # A sentence names this many rows, and counts the rest.
_LONG_NAME = 24  # The first row's name is not repeated if it has more characters.
_MOST_PROMPTS = 1_000_000
_COSTLY = 1.5  # A row's cost is mentioned if it generates this many times another's tokens.

_listed = partial(listed, most=_MOST_NAMED)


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
        names = _listed([_called(row, best) for row in tuned])
        sentences.append(f"Tuning chose {names} by this same rule, on other prompts.")
    unused += [name for name, metric in evidence.fitted.items() if metric.role == "accuracy"]
    if unused:
        sentences.append(f"This leaves out {_listed(unused)}, which a row was fitted to.")
    return Verdict(best, " ".join(sentences))


def _leaders(best: Sequence[str], evidence: Evidence) -> Iterator[str]:
    """Name the nearest rows, and say how near they are and what would separate them."""
    (first, *rest), called = best, _called(best[0], best)
    among = " of the rows with no flaw" * (len(evidence.sound()) < len(evidence.rows))
    if rest:
        yield (
            f"{_listed(best)} are the nearest to human text{among}, and this run cannot tell "
            "them apart."
        )
        yield from _prompts_needed(best, evidence)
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
            yield f"The text of {called} can still be told from human text ({figures})."
        else:
            yield f"These prompts do not show that {called} differs from human text ({figures})."


def _prompts_needed(best: Sequence[str], evidence: Evidence) -> Iterator[str]:
    column, first = evidence.nearness[0], _called(best[0], best)
    tests = {other: evidence.test(best[0], other, column) for other in best[1:_MOST_NAMED]}
    if not any(tests.values()):
        yield f"No test was possible: there are too few documents, or {column} has no test."
    needed = {other: test.prompts_needed for other, test in tests.items() if test}
    if counts := sorted((count, row) for row, count in needed.items() if count):
        (fewest, row), *more = counts
        clauses = [f"{_rounded(fewest)} prompts to separate {first} from {row}"]
        clauses += [f"{_rounded(count)} from {row}" for count, row in more]
        yield f"If the gaps hold, it would take {_listed(clauses)}."
    if never := [row for row, count in needed.items() if not count]:
        yield (
            f"More prompts may never separate {first} from {_listed(never)}, since they are level "
            "or the featurisers disagree."
        )


def _costs(best: Sequence[str], evidence: Evidence) -> Iterator[str]:
    """Say what each recommended row gives up, beside the other rows that have no flaw."""
    sound, accuracy, has_any = evidence.sound(), evidence.accuracy or "", False
    accurate = evidence.ordered(sound, accuracy) if accuracy else []
    tokens = {row: _tokens_per_text(evidence.rows[row]) for row in sound}
    for row in best[:_MOST_NAMED]:
        costs = []
        if row in accurate and (gap := evidence.shortfall(row, accurate[0], accuracy)):
            leader = _called(accurate[0], best)
            costs.append(f"is {gap:.1f} behind {leader} on {accuracy} (not significant)")
        lost = defaultdict[str, list[str]](list)
        for name in evidence.metrics:
            if name != accuracy and (better := evidence.beaten_by(row, sound, name)):
                lost[better].append(name)
        costs += [f"loses to {_called(x, best)} ({_listed(names)})" for x, names in lost.items()]
        cheapest = min(sound, key=lambda name: tokens[name] or float("inf"))
        if tokens[cheapest] and (ratio := tokens[row] / tokens[cheapest]) >= _COSTLY:
            costs.append(f"generates {ratio:.1f} times as many tokens as {_called(cheapest, best)}")
        if costs:
            has_any = True
            yield f"{_called(row, best, opens=True)} {_listed(costs)}."
    if not has_any and len(sound) > 1 and len(best) == 1:
        yield "No other row without a flaw clearly beats it in any independent column."


def _passed_over(evidence: Evidence) -> Iterator[str]:
    """Name the flawed rows, with those that share a flaw in one clause."""
    flawed = sorted((_listed(row.flaws), row.name) for row in evidence.rows.values() if row.flaws)
    clauses = []
    for flaw, group in groupby(flawed, key=lambda pair: pair[0]):
        names = [name for _, name in group]
        clauses.append(f"{_listed(names)}, {'each of ' * (len(names) > 1)}which {flaw}")
    if clauses:
        yield f"Passed over: {'; '.join(clauses)}."


def _called(row: str, best: Sequence[str], opens: bool = False) -> str:
    """Return how a sentence refers to a row, which `opens` it or not."""
    if row != best[0] or len(row) <= _LONG_NAME:
        return row
    short = "the first" if len(best) > 1 else "that row"
    return short.capitalize() if opens else short


def _tokens_per_text(row: Row) -> float:
    return (row.generated_tokens or 0) / row.texts


def _rounded(prompts: int) -> str:
    if prompts > _MOST_PROMPTS:
        return f"over {_MOST_PROMPTS:,}"
    return f"about {round(prompts, 2 - len(str(prompts))):,}"
