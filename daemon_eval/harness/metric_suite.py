"""The metric suite turns the texts of a row into a figure for each column."""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from daemon_eval.api.metric import (
    DerivedMetric,
    GroupMetric,
    Guard,
    MeanMetric,
    Metric,
    SetMetric,
    TextMetric,
    loss_of,
)
from daemon_eval.api.text import Estimate, Text
from daemon_eval.energy import Array
from daemon_eval.harness.set_scores import SetScore, score_set
from daemon_eval.results.results import Floor
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import GUARDS
from daemon_eval.stats.intervals import Tally, bundled, half_width
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec
from daemon_eval.util.storage import to_json
from daemon_eval.util.warning_capture import capturing_warnings

_FLOOR_RESAMPLES = 2000
_GROUPS = 64  # This many prompts' samples are scored in one batch.
# Each metric has a value for each text, with all of one seed's texts before the next seed's.
Scores = Mapping[str, Sequence[float | None]]


class MetricSuite:
    """The metrics of one table, each under its SPEC.

    Attributes:
        shown: The metrics that are columns.
        parts: The per-text metrics that each derived column, such as Δref, is made of.
        per_text: The metrics that give each text a value, whether they are columns or only parts.
        guards: The guards of the verdict. A table with no column of nearness has none.
    """

    def __init__(self, names: Sequence[str], context: RunContext) -> None:
        self.shown = {name: context.metric(name) for name in names}
        self.parts = {
            name: [self._column_for(part) for part in metric.parts]
            for name, metric in self.shown.items()
            if isinstance(metric, DerivedMetric)
        }
        self.per_text = {n: m for n, m in self.shown.items() if isinstance(m, MeanMetric)}
        for name, parts in self.parts.items():
            for part in parts:
                metric = context.metric(part)
                if not isinstance(metric, TextMetric):
                    raise UserError(f"{name} is made of per-text metrics, and {part} is not one.")
                self.per_text[part] = metric
        has_verdict = any(metric.role == "nearness" for metric in self.shown.values())
        offered = {name: context.metric(name) for name in (*GUARDS, *names) if has_verdict}
        self.guards = {name: x for name, x in offered.items() if isinstance(x, Guard)}

    @property
    def metrics(self) -> dict[str, Metric]:
        """The columns' metrics, their parts, and the guards."""
        return {**self.shown, **self.per_text, **self.guards}

    def only(self, name: str, context: RunContext) -> MetricSuite:
        """Return a suite of just this metric, with the parts that it has in this one."""
        alone = copy.copy(self if name in self.shown else MetricSuite([*self.shown, name], context))
        kept = alone.parts.get(name, [name])
        alone.shown, alone.guards = {name: alone.shown[name]}, {}
        alone.parts = {n: parts for n, parts in alone.parts.items() if n == name}
        alone.per_text = {n: metric for n, metric in alone.per_text.items() if n in kept}
        return alone

    def check(self, context: RunContext) -> None:
        """Raise `UserError` if a metric cannot work in this run."""
        with capturing_warnings() as caught:
            for metric in self.metrics.values():
                with metric.blamed("its own check"):
                    metric.check(context)
                    metric.depends_on(context)  # This finds out now whether its models exist.
        context.cache.warn(caught)

    def signature(self, name: str, context: RunContext) -> str:
        """Return a text that is equal for two figures only if they can be compared."""
        metric = self.metrics[name]
        parts = [self.signature(part, context) for part in self.parts.get(name, [])]
        return f"{metric.identity.spec}@{digest(to_json(metric.depends_on(context)), parts)[:8]}"

    def fitted(self, aims: Sequence[str], context: RunContext) -> list[str]:
        """List the columns that a decoder aimed at, directly or through one of their parts."""
        specs = set()
        for aim in aims:
            # A stored run may name a metric whose plugin is not loaded now.
            with suppress(UserError):
                metric = context.metric(aim)
                parts = (
                    map(self._column_for, metric.parts) if isinstance(metric, DerivedMetric) else ()
                )
                specs |= {context.metric(name).identity.spec for name in (aim, *parts)}
        return [
            name
            for name in self.shown
            if any(
                self.metrics[n].identity.spec in specs for n in [name, *self.parts.get(name, [])]
            )
        ]

    def score(
        self, row: str, by_seed: Sequence[Sequence[Text]], context: RunContext, copies: int = 1
    ) -> Scores:
        """Score a row's texts, of which `by_seed` has a list for each seed.

        `copies` is the number of seeds that each text stands for, if the system is not random.
        """
        scores: dict[str, list[float | None]] = {name: [] for name in self.per_text}
        for texts in by_seed:
            given = [text for text in texts if not text.failed]
            for name, metric in self.per_text.items():
                if isinstance(metric, TextMetric):
                    values = iter(context.stored_scores(f"{row}: {name}", given, metric))
                    scores[name] += [None if text.failed else next(values) for text in texts]
        for name, metric in self.per_text.items():
            if isinstance(metric, GroupMetric):
                every = list(chain.from_iterable(by_seed))
                scores[name] = _group_scores(f"{row}: {name}", metric, every, copies, context)
        return scores

    def score_sets(
        self,
        row: str,
        by_seed: Sequence[Sequence[Text]],
        documents: Sequence[str],
        context: RunContext,
        is_human: bool = False,
    ) -> dict[str, SetScore]:
        """Score a row on the set metrics, and on the guards if there are references."""
        has_references = any(text.reference is not None for text in by_seed[0])
        compares = has_references and not is_human
        wanted = {n: x for n, x in self.shown.items() if compares or not x.needs_reference}
        return {
            name: score_set(f"{row}: {name}", metric, by_seed, documents, context)
            for name, metric in (wanted | (self.guards if has_references else {})).items()
            if isinstance(metric, SetMetric)
        }

    def estimate(
        self,
        documents: Sequence[str],
        scores: Scores,
        sets: Mapping[str, SetScore],
        human: Scores | None,
    ) -> dict[str, Estimate]:
        """Return a row's figure in each column. `human` is None if there are no references."""
        found = {}
        for name, metric in self.shown.items():
            if human is None and metric.needs_reference:
                continue
            if isinstance(metric, GroupMetric) and set(scores[name]) == {None}:
                found[name] = Estimate(None, note="it needs two samples of a prompt (--seeds 2)")
            elif isinstance(metric, MeanMetric):
                found[name] = mean(metric, scores[name], documents)
            elif isinstance(metric, SetMetric):
                found[name] = sets[name].estimate
            elif human is not None:
                found[name] = self.distance(name, scores, human, documents)
        return found

    def distance(
        self, name: str, scores: Scores, human: Scores, documents: Sequence[str]
    ) -> Estimate:
        """Estimate a derived metric, with an interval from simultaneous intervals on the gaps.

        Resampling the distance itself would not do, since noise only ever adds to an absolute gap.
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
            return Estimate(metric.checked_combine(gaps))
        low, high = np.maximum(np.subtract(gaps, margins), 0), np.add(gaps, margins)
        value, least, most = map(metric.checked_combine, (gaps, low.tolist(), high.tolist()))
        return Estimate(value, least, most)

    def describe(self, name: str, context: RunContext) -> dict[str, str]:
        """Return what a report needs to know of a column, without the metric's plugin."""
        metric, has_options = self.shown[name], bool(Spec.parse(name).options)
        unit = metric.column_unit or ("%" if getattr(metric, "percent", False) else None)
        floor = None if metric.floor is None else str(metric.floor)
        optional = {"axis": metric.chart_axis, "role": metric.role, "unit": unit, "floor": floor}
        return {
            "signature": self.signature(name, context),
            "direction": metric.direction,
            "heading": name if has_options else metric.column_heading or name,
            "description": metric.identity.summary,
            **{key: value for key, value in optional.items() if value},
            **({"parts": ", ".join(self.parts[name])} if name in self.parts else {}),
        }

    def human_floors(
        self, human: Scores, documents: Sequence[str], fit_share: float
    ) -> dict[str, Floor]:
        """Return each distance's value between human sets of the evaluation and fitting sizes."""
        floors = {name: self._floor(name, human, documents, fit_share) for name in self.parts}
        return {name: floor for name, floor in floors.items() if floor}

    def _floor(
        self, name: str, human: Scores, documents: Sequence[str], fit_share: float
    ) -> Floor | None:
        if len(set(documents)) < 2:
            return None
        documents, random = bundled(documents), np.random.default_rng(0)
        count = len(set(documents))
        tallies = {part: Tally.of(human[part], documents) for part in self.parts[name]}
        sets = []
        for size in (count, max(1, round(count * fit_share))):
            copies = random.multinomial(size, [1 / count] * count, _FLOOR_RESAMPLES).astype(float)
            sets.append({part: tally.sums(copies) for part, tally in tallies.items()})
        distances = self.loss(name, *sets)
        distances = distances[np.isfinite(distances)]
        if len(distances) == 0:
            return None
        return Floor(float(distances.mean()), float(np.percentile(distances, 95)))

    def is_ranked(self, name: str, human: Scores | None) -> bool:
        """Tell whether a column has a direction, or a human figure to be near."""
        metric = self.shown[name]
        return metric.direction != "human" or (human is not None and metric.has_human_figure)

    def loss(self, name: str, own: Mapping[str, Array], human: Mapping[str, Array]) -> Array:
        """Return a column's figure for each resample's `Tally.sums`, so that lower is better."""

        def shown(part: str, sums: Mapping[str, Array]) -> Array:
            with np.errstate(invalid="ignore", divide="ignore"):
                means = sums[part][0] / sums[part][1]
            display: Any = self.per_text[part].display
            # An override may take only one number at a time, which is far slower.
            is_own = type(self.per_text[part]).display is not MeanMetric.display
            return np.array([*map(display, means.tolist())] if is_own else display(means))

        metric = self.metrics[name]
        if isinstance(metric, DerivedMetric):
            gaps = [abs(shown(part, own) - shown(part, human)) for part in self.parts[name]]
            with metric.blamed("to combine gaps"):
                return np.array([*map(metric.combine, np.transpose(gaps).tolist())])
        has_human = human and metric.has_human_figure
        losses: Array = loss_of(metric, shown(name, own), shown(name, human) if has_human else None)
        return losses

    def _column_for(self, part: str) -> str:
        """Return the column that has the part's name, so that the part gets its options."""
        same_name = [name for name in self.shown if Spec.parse(name).name == part]
        return part if part in self.shown or not same_name else same_name[0]


def mean(metric: MeanMetric, values: Sequence[float | None], documents: Sequence[str]) -> Estimate:
    """Estimate the mean of a per-text metric in table units, with its interval."""
    present = [value for value in values if value is not None]
    # A t interval can reach past what the metric can be, as with a repetition below zero.
    least = 0.0 if all(value >= 0 for value in present) else -math.inf
    most = 1.0 if metric.percent and all(value <= 1 for value in present) else math.inf
    with metric.blamed("to give its mean in table units"):
        estimate = Tally.of(values, documents).estimate(
            lambda x: metric.display(min(max(x, least), most))
        )
    return replace(estimate, missing=len(values) - len(present))


def _group_scores(
    title: str, metric: GroupMetric, texts: Sequence[Text], copies: int, context: RunContext
) -> list[float | None]:
    """Score the samples of each prompt together, and give each sample its group's value."""
    samples = defaultdict[str, list[Text]](list)
    for text in texts:
        if text.prompt and not text.failed:
            samples[text.prompt] += [text] * copies
    groups = {prompt: group for prompt, group in samples.items() if len(group) > 1}
    score, signature = partial(metric.checked_scores, context=context), context.signature(metric)
    values = context.cache.map("scores", title, signature, [*groups.values()], _GROUPS, score)
    value_of = dict(zip(groups, values, strict=True))
    return [None if text.failed else value_of.get(text.prompt) for text in texts]
