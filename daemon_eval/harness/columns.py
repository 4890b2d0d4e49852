"""The table's columns: from the texts of a row to a figure for each metric."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from daemon_eval.context import Context
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.harness.results import Floor
from daemon_eval.harness.statistics import Tally, half_width, resampled_pairs
from daemon_eval.metric import DerivedMetric, Estimate, Metric, SetMetric, Text, TextMetric
from daemon_eval.spec import Spec
from daemon_eval.work import to_json

Scores = Mapping[str, Sequence[float | None]]  # by metric, a value for each text


class Columns:
    def __init__(self, names: Sequence[str], context: Context) -> None:
        self.shown = {name: context.metric(name) for name in names}
        self.parts = {
            name: [self._column_for(part) for part in metric.parts]
            for name, metric in self.shown.items()
            if isinstance(metric, DerivedMetric)
        }
        self.per_text = {n: m for n, m in self.shown.items() if isinstance(m, TextMetric)}
        for name, parts in self.parts.items():
            for part in parts:
                metric = context.metric(part)
                if not isinstance(metric, TextMetric):
                    raise UserError(f"{name} is made of per-text metrics, and {part} is not one.")
                self.per_text[part] = metric

    @property
    def metrics(self) -> dict[str, Metric]:
        return {**self.shown, **self.per_text}

    def check(self, context: Context) -> None:
        for metric in self.metrics.values():
            with metric.blamed("its own check"):
                metric.check(context)
                metric.depends_on(context)  # finds out now whether its models exist

    def signature(self, name: str, context: Context) -> str:
        """Figures are comparable only where this is the same."""
        metric = self.metrics[name]
        parts = [self.signature(part, context) for part in self.parts.get(name, [])]
        return f"{metric.identity.spec}@{digest(to_json(metric.depends_on(context)), parts)[:8]}"

    def fitted(self, constraints: Sequence[str], context: Context) -> list[str]:
        """The columns that are no independent evidence for a decoder with these constraints."""
        specs = {context.metric(constraint).identity.spec for constraint in constraints}
        return [
            name
            for name in self.shown
            if any(self.metrics[n].identity.spec in specs for n in self.parts.get(name, [name]))
        ]

    def score(self, row: str, texts: Sequence[Text], context: Context) -> Scores:
        return {
            name: context.stored_scores(f"{row}: {name}", texts, metric)
            for name, metric in self.per_text.items()
        }

    def estimate(
        self,
        row: str,
        texts: Sequence[Text],
        documents: Sequence[str],
        scores: Scores,
        human: Scores | None,
        context: Context,
    ) -> dict[str, Estimate]:
        """`human` is None for the reference row, which is not compared with itself."""
        found = {}
        for name, metric in self.shown.items():
            if human is None and metric.needs_reference:
                continue
            if isinstance(metric, TextMetric):
                found[name] = mean(metric, scores[name], documents)
            elif isinstance(metric, SetMetric):
                found[name] = _of_set(f"{row}: {name}", metric, texts, context)
            elif human is not None:
                found[name] = self.distance(name, scores, human, documents)
        return found

    def distance(
        self, name: str, scores: Scores, human: Scores, documents: Sequence[str]
    ) -> Estimate:
        """The interval comes from simultaneous intervals on the signed gaps.

        Resampling the distance itself would not do: noise only ever adds to an absolute gap.
        """
        metric, parts = self.shown[name], self.parts[name]
        assert isinstance(metric, DerivedMetric)
        gaps, margins = [], []
        for part in parts:
            display = np.vectorize(self.per_text[part].display, otypes=[float])
            own, theirs = Tally.of(scores[part], documents), Tally.of(human[part], documents)
            count = min(own.documents, theirs.documents)
            if count == 0:
                return Estimate(None, note=f"no text has a value for {part}")
            gaps.append(abs(float(display(own.mean) - display(theirs.mean))))
            if count > 1:
                without_each = display(own.without_each()) - display(theirs.without_each())
                margins.append(half_width(without_each, count, 0.05 / len(parts)))
        if len(margins) < len(gaps):
            return Estimate(metric.combine(gaps))
        low, high = np.maximum(np.subtract(gaps, margins), 0), np.add(gaps, margins)
        return Estimate(
            metric.combine(gaps), metric.combine(low.tolist()), metric.combine(high.tolist())
        )

    def human_floor(
        self, human: Scores, documents: Sequence[str], fit_share: float
    ) -> Floor | None:
        """The first distance's value between human sets of the evaluation and fitting sizes."""
        name = next(iter(self.parts), None)
        if name is None or len(set(documents)) < 2:
            return None
        metric = self.shown[name]
        assert isinstance(metric, DerivedMetric)
        tallies = {part: Tally.of(human[part], documents) for part in self.parts[name]}
        distances = []
        for one, other in resampled_pairs(len(set(documents)), fit_share):
            gaps = []
            for part, tally in tallies.items():
                display = np.vectorize(self.per_text[part].display, otypes=[float])
                gaps.append(abs(display(tally.resampled(one)) - display(tally.resampled(other))))
            distances += [metric.combine(row) for row in np.transpose(gaps).tolist()]
        finite = [distance for distance in distances if math.isfinite(distance)]
        return Floor(float(np.mean(finite)), float(np.percentile(finite, 95))) if finite else None

    def _column_for(self, part: str) -> str:
        same_name = [name for name in self.shown if Spec.parse(name).name == part]
        return part if part in self.shown or not same_name else same_name[0]


def mean(metric: TextMetric, values: Sequence[float | None], documents: Sequence[str]) -> Estimate:
    present = [value for value in values if value is not None]
    # A t interval can reach past what the metric can be, as with a repetition below zero.
    least = 0.0 if all(value >= 0 for value in present) else -math.inf
    most = 1.0 if metric.percent and all(value <= 1 for value in present) else math.inf
    estimate = Tally.of(values, documents).estimate(
        lambda x: metric.display(min(max(x, least), most))
    )
    return replace(estimate, missing=len(values) - len(present))


def _of_set(title: str, metric: SetMetric, texts: Sequence[Text], context: Context) -> Estimate:
    def compute(sets: Sequence[Sequence[Text]]) -> list[Estimate]:
        return [metric.checked_score(each, context) for each in sets]

    signature = context.signature(metric)
    return Estimate(**context.work.map("scores", title, signature, [texts], lambda: 1, compute)[0])
