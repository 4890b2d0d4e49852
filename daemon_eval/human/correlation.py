"""`human correlate` scores how well metrics agree with people, per text and per system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from daemon_eval.api.text import Estimate
from daemon_eval.energy import Array
from daemon_eval.harness.settings import Settings
from daemon_eval.human.bootstrap import BayesianBootstrap, percentile_interval
from daemon_eval.human.columns import Kind
from daemon_eval.human.evidence import Evidence, coefficients
from daemon_eval.human.judgments import unit_means
from daemon_eval.human.metric_scores import MetricScores
from daemon_eval.human.reading import Paths, read_judgments
from daemon_eval.human.tournament import Tournament
from daemon_eval.util.errors import unknown
from daemon_eval.util.storage import FORMAT, to_json

_DRAWS = 500
_MOST_MISSING = 0.5


@dataclass(frozen=True)
class Coefficients:
    """A metric's agreement with people, either over texts or over systems.

    Attributes:
        accuracy: How often the metric prefers what people preferred, in percent.
        pearson: Pearson's correlation.
        spearman: Spearman's rank correlation.
        kendall: Kendall's τ-b.
    """

    accuracy: Estimate
    pearson: Estimate
    spearman: Estimate
    kendall: Estimate


@dataclass(frozen=True)
class Correlation:
    """One metric's agreement with people.

    Attributes:
        name: The metric's SPEC.
        better: The end of the metric, `higher` or `lower`, that was taken to be the good one.
        per_text: The figures over texts, or None for a metric of whole sets.
        per_system: The figures over systems.
        missing: The number of texts for which the metric has no value.
    """

    name: str
    better: str
    per_text: Coefficients | None
    per_system: Coefficients
    missing: int


@dataclass(frozen=True, repr=False)
class Correlations:
    """The result of `correlate`. It prints as tables, and is indexed by a metric's name.

    Attributes:
        kind: The kind of judgment, which is `pairwise`, `ratings` or `mqm`.
        judgments: The number of judgments that were used.
        clusters: The number of independent clusters that they form.
        systems: The systems behind the per-system figures.
        metrics: Each metric's `name`, and its `accuracy`, `pearson`, `spearman` and `kendall`
            under both `per_text` and `per_system`.
        notes: Sentences on what was read and what was left out.
        groups: The same result for each trait and each value of the column `by`.
    """

    kind: Kind
    judgments: int
    clusters: int
    systems: Sequence[str]
    metrics: Sequence[Correlation]
    notes: Sequence[str]
    groups: Mapping[str, Correlations] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Correlation:
        return {metric.name: metric for metric in self.metrics}[name]

    def to_json(self) -> str:
        """Return what `human correlate --json` prints."""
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
    """Score the judged texts with metrics, and compare the scores with the judgments.

    Args:
        files: Files or folders of judgments, which must all be of one kind.
        keys: The folders of the runs that the sheets were made from, or their key files.
        fields: The column that holds each field, as in `{"rating": "Answer.quality"}`.
        trait: The one trait to use. By default each is shown in `groups`, and all together.
        by: A column for each of whose values `groups` gets the figures too.
        cluster: A column whose value is shared by judgments that are not independent.
        drop_disagreements: Whether to drop the items on which annotators differ.
        tolerance: How far ratings or penalties may differ without counting as a disagreement.
        weights: The MQM penalty for a severity, a category or a `severity/category`.
        reference: The system whose texts are the references.
        **given: The settings that `score` takes, such as `metrics`, `plugins` and `out`.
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
    scores = MetricScores(evidence, given)
    kept = evidence.judgments
    if drop_disagreements:
        kept = kept.without_disagreements(tolerance)
    groups = {
        n: _correlations(Evidence(evidence.texts, group), scores) for n, group in kept.groups()
    }
    whole = _correlations(Evidence(evidence.texts, kept), scores)
    notes = [*whole.notes, *scores.notes, *scores.context.cache.warnings]
    return replace(whole, groups=groups, notes=notes)


def _correlations(evidence: Evidence, scores: MetricScores) -> Correlations:
    judgments, texts = evidence.judgments, evidence.by_system()
    table, notes = judgments.table, list(judgments.notes)
    bootstrap = BayesianBootstrap(table["cluster"], _DRAWS)
    if judgments.kind == "pairwise":
        tournament = Tournament(table)
        systems, notes = tournament.systems, notes + tournament.notes
        human = tournament.log_strengths(bootstrap) if systems else np.empty((1 + _DRAWS, 0))
    else:
        systems = sorted(table["system"].unique())
        human = bootstrap.means(unit_means(table), systems)
    of_sets, set_notes = scores.of_sets(texts, systems)
    found = []
    for name, better in scores.better.items():
        sign, per_text, missing = 1 if better == "higher" else -1, None, 0
        if name in of_sets:
            means = np.broadcast_to(sign * of_sets[name], human.shape)
        else:
            values = sign * scores.of_texts[name]
            per_text = Coefficients(
                evidence.accuracy(values), *evidence.correlations(values, _DRAWS)
            )
            means = bootstrap.means(texts.assign(value=values[texts["at"]]), systems)
            missing = int(np.isnan(values[texts["at"].unique()]).sum())
            # If a metric could score only a few texts, they are no fair sample of their system.
            is_missing = texts.assign(value=np.isnan(values[texts["at"]]).astype(float))
            means[:, bootstrap.means(is_missing, systems)[0] > _MOST_MISSING] = np.nan
            if left_out := [s for s, x in zip(systems, means[0], strict=True) if np.isnan(x)]:
                notes.append(
                    f"Per system, {name} leaves out those whose texts mostly have no value: "
                    f"{', '.join(left_out)}."
                )
        # A set's figure is not resampled, so it gets no interval, which would leave out its noise.
        per_system = _per_system(means, human, 0 if name in of_sets else bootstrap.count)
        found.append(Correlation(name, better, per_text, per_system, missing))
    clusters = table["cluster"].nunique()
    return Correlations(judgments.kind, len(table), clusters, systems, found, notes + set_notes)


def _per_system(means: Array, human: Array, clusters: int) -> Coefficients:
    """Compare the metric's means with people's scores, which are both [1 + draws, systems]."""
    has_value = ~np.isnan(means[0])
    figures = []
    for x, y in zip(means[:, has_value].round(12), human[:, has_value].round(6), strict=True):
        preferred = np.sign(y[:, None] - y)
        alike = (np.sign(x[:, None] - x) * preferred)[preferred != 0]
        figures.append([50 * (1 + alike.mean()) if len(alike) else np.nan, *coefficients(x, y)])
    return Coefficients(
        *(percentile_interval(x[0], x[1:], clusters) for x in np.transpose(figures))
    )
