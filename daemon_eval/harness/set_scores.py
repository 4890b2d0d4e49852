"""A set metric scores each seed's texts, and the seeds are then pooled into one figure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from daemon_eval.api.jackknife import Jackknife
from daemon_eval.api.metric import SetMetric
from daemon_eval.api.text import Estimate, Text
from daemon_eval.runtime.context import RunContext
from daemon_eval.stats.intervals import jackknife_estimate


@dataclass(frozen=True)
class SetScore:
    """One row's figure for a set metric.

    Attributes:
        estimate: The cell of the table.
        jackknives: What the paired tests need, by each way of measuring. It is empty if the metric
            returns no `Jackknife`.
        parts: The figure of each way of measuring, if they have names.
    """

    estimate: Estimate
    jackknives: Mapping[str, Jackknife] = field(default_factory=dict)
    parts: Mapping[str, Estimate] = field(default_factory=dict)


def score_set(
    title: str,
    metric: SetMetric,
    by_seed: Sequence[Sequence[Text]],
    documents: Sequence[str],
    context: RunContext,
) -> SetScore:
    """Score each seed's texts as one set, and pool the seeds' figures."""

    def compute(sets: Sequence[Sequence[Text]]) -> list[object]:
        found = (metric.checked_score(each, context) for each in sets)
        return [x if isinstance(x, Estimate) else {"jackknives": x} for x in found]

    sets = [
        [replace(t, document=name) for t, name in zip(own, documents, strict=True) if not t.failed]
        for own in by_seed
    ]
    failed = sum(map(len, by_seed)) - sum(map(len, sets))
    if not all(sets):
        return SetScore(Estimate(None, missing=failed, note="there is no text"))
    stored = context.cache.map("scores", title, context.signature(metric), sets, 1, compute)
    if found := [Estimate(**each) for each in stored if "jackknives" not in each]:
        return SetScore(_pooled(found, missing=failed + sum(each.missing for each in found)))
    jackknives = {
        name: Jackknife.averaged([Jackknife(**each["jackknives"][name]) for each in stored])
        for name in stored[0]["jackknives"]
    }
    whole = jackknife_estimate(Jackknife.averaged([*jackknives.values()]), metric.bounds)
    parts = {name: jackknife_estimate(x, metric.bounds) for name, x in jackknives.items() if name}
    return SetScore(replace(whole, missing=failed), jackknives, parts)


def _pooled(found: Sequence[Estimate], missing: int) -> Estimate:
    """Average the seeds' figures. If any seed has no figure, the row has none."""
    values = [each.value for each in found if each.value is not None]
    if len(found) == 1 or len(values) < len(found):
        return replace(next((x for x in found if x.value is None), found[0]), missing=missing)
    if all(None not in (x.low, x.high, x.standard_error) for x in found):
        # All seeds share their prompts and references, so the mean is taken to be no surer.
        parts = ([x.value, x.low, x.high, x.standard_error] for x in found)
        value, low, high, error = np.mean(np.array([*parts], dtype=float), axis=0).tolist()
        return Estimate(value, low, high, error, missing, spread=error)
    spread = math.sqrt(np.var(values, ddof=1) + np.mean([(x.spread or 0) ** 2 for x in found]))
    ends = [end for x in found for end in (x.low, x.value, x.high) if end is not None]
    return Estimate(float(np.mean(values)), min(ends), max(ends), missing=missing, spread=spread)
