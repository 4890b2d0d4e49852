"""A flaw keeps a row out of the verdict, however near to human text the row is."""

from collections.abc import Mapping, Sequence

from daemon_eval.api.metric import loss_of
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.records import Record
from daemon_eval.harness.set_scores import SetScore
from daemon_eval.harness.unranked import too_alike, too_short
from daemon_eval.stats.significance import ALPHA, jackknife_test


def flaws_of_rows(
    metrics: MetricSuite, sets: Mapping[str, Mapping[str, SetScore]], texts: Sequence[Record]
) -> dict[str, list[str]]:
    """Return what is wrong with each system's texts. `sets` has each row's set scores."""
    short, alike = too_short(texts), too_alike(texts)
    flaws: dict[str, list[str]] = {row: [] for row in sets if row != "reference"}
    for row, found in flaws.items():
        found += ["writes stubs"] * (row in short)
        found += ["gives many prompts the same text"] * (row in alike)
        if found:  # The guards would only find the same thing under another name.
            continue
        for name, guard in metrics.guards.items():
            own, human = sets[row][name], sets["reference"][name]
            if not (own.jackknives and human.jackknives):
                continue
            with guard.blamed("to give its limit"):
                limit = float(guard.limit(human.estimate.value or 0))
            is_past = loss_of(guard, own.estimate.value, None) > loss_of(guard, limit, None)
            if is_past and jackknife_test(own.jackknives, human.jackknives).p <= ALPHA:
                found.append(guard.flaw)
    return flaws
