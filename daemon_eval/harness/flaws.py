"""A flaw keeps a row out of the verdict, however near to human text the row is."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from daemon_eval.api.jackknife import Jackknife
from daemon_eval.api.metric import Guard, loss_of
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.records import Record
from daemon_eval.harness.set_scores import SetScore
from daemon_eval.harness.unranked import too_alike, too_incomplete, too_short
from daemon_eval.stats.significance import ALPHA, jackknife_test


def flaws_of_rows(
    metrics: MetricSuite,
    sets: Mapping[str, Mapping[str, SetScore]],
    texts: Sequence[Record],
    provisional: bool,
) -> dict[str, list[str]]:
    """Return what is wrong with each system's texts. `sets` has each row's set scores."""
    unranked = {
        "writes stubs": too_short(texts, provisional),
        "gives many prompts the same text": too_alike(texts),
        "lacks many texts": too_incomplete(texts),
    }
    flaws: dict[str, list[str]] = {row: [] for row in sets if row != "reference"}
    for row, found in flaws.items():
        found += [flaw for flaw, rows in unranked.items() if row in rows]
        if found:  # The guards would only find the same thing under another name.
            continue
        for name, guard in metrics.guards.items():
            own, human = sets[row][name], sets["reference"][name]
            if fails_guard(guard, own.jackknives, human.jackknives):
                found.append(guard.flaw)
    return flaws


def fails_guard(guard: Guard, own: Mapping[str, Jackknife], human: Mapping[str, Jackknife]) -> bool:
    """Tell whether a figure is past the guard's limit, and significantly worse than the humans'."""
    if not (own and human):
        return False
    value, standard = (fmean(each.value for each in ways.values()) for ways in (own, human))
    with guard.blamed("to give its limit"):
        limit = float(guard.limit(standard))
    is_past = loss_of(guard, value, None) > loss_of(guard, limit, None)
    return is_past and jackknife_test(own, human).p <= ALPHA
