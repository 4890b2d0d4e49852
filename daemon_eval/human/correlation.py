"""`human correlate`: how well metrics agree with people, text by text and system by system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from daemon_eval.api.text import Estimate
from daemon_eval.energy import Array
from daemon_eval.harness.settings import Settings
from daemon_eval.human.columns import Kind
from daemon_eval.human.evidence import Evidence, coefficients
from daemon_eval.human.judgments import Paths, read_judgments
from daemon_eval.human.measuring import Measures
from daemon_eval.human.rates import unit_means
from daemon_eval.human.resampling import Reweighting, percentile_interval
from daemon_eval.human.strengths import Tournament
from daemon_eval.util.errors import unknown
from daemon_eval.util.storage import FORMAT, to_json

_DRAWS = 500
_MOST_MISSING = 0.5


@dataclass(frozen=True)
class Level:
    accuracy: Estimate  # in percent
    pearson: Estimate
    spearman: Estimate
    kendall: Estimate


@dataclass(frozen=True)
class Correlation:
    name: str
    better: str  # the end of the metric that was taken to be the good one
    per_text: Level | None  # None for a metric of whole sets
    per_system: Level
    missing: int  # texts with no value


@dataclass(frozen=True, repr=False)
class Correlations:
    kind: Kind
    judgments: int
    clusters: int
    systems: Sequence[str]
    metrics: Sequence[Correlation]
    notes: Sequence[str]
    groups: Mapping[str, "Correlations"] = field(default_factory=dict)  # by trait, and by `by`

    def __getitem__(self, name: str) -> Correlation:
        return {metric.name: metric for metric in self.metrics}[name]

    def to_json(self) -> str:
        return to_json({"format": FORMAT, **vars(self)}, indent=1)

    def __repr__(self) -> str:
        from daemon_eval.human.rendering import render_correlations

        return render_correlations(self)


def correlate(
    files: Paths,
    keys: Paths = (),
    *,
    fields: Mapping[str, str] | None = None,
    trait: str | None = None,
    by: str | None = None,
    cluster: str | None = None,
    drop_disagreements: bool = False,
    tolerance: float = 0.0,
    weights: Mapping[str, float] | None = None,
    reference: str | None = None,
    **given: Unpack[Settings],
) -> Correlations:
    """Score the judged texts with `metrics`, and set the scores against the judgments.

    `reference` is the system whose texts are the references. The rest is as for `rank` and `score`.
    """
    encoding = given.pop("encoding", None) or "utf-8"
    judged = read_judgments(
        files,
        keys,
        fields=fields,
        trait=trait,
        by=by,
        cluster=cluster,
        weights=weights,
        encoding=encoding,
    )
    evidence = Evidence.of(judged, reference or "reference")
    if reference and reference not in (systems := set(evidence.by_system()["system"])):
        raise unknown("system", reference, systems)
    # Every text is scored, so that stored scores serve whatever is dropped.
    measures = Measures(evidence, given)
    kept = evidence.judgments.agreed(tolerance) if drop_disagreements else evidence.judgments
    groups = {n: _correlations(Evidence(evidence.texts, own), measures) for n, own in kept.groups()}
    whole = _correlations(Evidence(evidence.texts, kept), measures)
    notes = [*whole.notes, *measures.notes, *measures.context.cache.warnings]
    return replace(whole, groups=groups, notes=notes)


def _correlations(evidence: Evidence, measures: Measures) -> Correlations:
    judgments, texts = evidence.judgments, evidence.by_system()
    table, notes = judgments.table, list(judgments.notes)
    reweighting = Reweighting(table["cluster"], _DRAWS)
    if judgments.kind == "pairwise":
        tournament = Tournament(table)
        systems, notes = tournament.systems, notes + tournament.notes
        human = tournament.log_strengths(reweighting) if systems else np.empty((1 + _DRAWS, 0))
    else:
        systems = sorted(table["system"].unique())
        human = reweighting.means(unit_means(table), systems)
    of_sets, set_notes = measures.of_sets(texts, systems)
    found = []
    for name, better in measures.better.items():
        sign, per_text, missing = 1 if better == "higher" else -1, None, 0
        if name in of_sets:
            own = np.broadcast_to(sign * of_sets[name], human.shape)
        else:
            values = sign * measures.of_texts[name]
            per_text = Level(evidence.accuracy(values), *evidence.correlations(values, _DRAWS))
            own = reweighting.means(texts.assign(value=values[texts["at"]]), systems)
            missing = int(np.isnan(values[texts["at"].unique()]).sum())
            # The few texts that a metric could read are no fair sample of their system.
            unread = texts.assign(value=np.isnan(values[texts["at"]]).astype(float))
            own[:, reweighting.means(unread, systems)[0] > _MOST_MISSING] = np.nan
            if left_out := [s for s, x in zip(systems, own[0], strict=True) if np.isnan(x)]:
                notes.append(
                    f"Per system, {name} leaves out those whose texts mostly have no value: "
                    f"{', '.join(left_out)}."
                )
        # A set's figure is not drawn again, so an interval would leave out its noise.
        per_system = _per_system(own, human, 0 if name in of_sets else reweighting.count)
        found.append(Correlation(name, better, per_text, per_system, missing))
    clusters = table["cluster"].nunique()
    return Correlations(judgments.kind, len(table), clusters, systems, found, notes + set_notes)


def _per_system(own: Array, human: Array, clusters: int) -> Level:
    """Both are [1 + draws, systems]."""
    has_value = ~np.isnan(own[0])
    figures = []
    for x, y in zip(own[:, has_value].round(12), human[:, has_value].round(6), strict=True):
        theirs = np.sign(y[:, None] - y)
        alike = (np.sign(x[:, None] - x) * theirs)[theirs != 0]
        figures.append([50 * (1 + alike.mean()) if len(alike) else np.nan, *coefficients(x, y)])
    return Level(*(percentile_interval(x[0], x[1:], clusters) for x in np.transpose(figures)))
