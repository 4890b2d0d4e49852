"""`human rank`: systems in order, by what people said of their texts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pandas import DataFrame, concat

from daemon_eval.api.text import Estimate
from daemon_eval.human.agreement import Agreement, agreement
from daemon_eval.human.columns import Kind
from daemon_eval.human.judgments import Judgments, Paths, read_judgments
from daemon_eval.human.offsets import OffsetModel
from daemon_eval.human.rates import Rates, duels, rates, unit_means
from daemon_eval.human.resampling import Reweighting, t_interval, unless_constant
from daemon_eval.human.strengths import Tournament
from daemon_eval.stats.intervals import Tally
from daemon_eval.util.storage import FORMAT, to_json

_STRENGTH_DRAWS = 200
_ELO_DRAWS = 100


@dataclass(frozen=True)
class SystemScore:
    name: str
    judgments: int
    score: float | None = None  # its Bradley-Terry strength, mean rating, or MQM penalty
    low: float | None = None
    high: float | None = None
    elo: Estimate | None = None
    mean: Estimate | None = None  # of its ratings as they were given


@dataclass(frozen=True, repr=False)
class Ranking:
    kind: Kind
    judgments: int
    clusters: int
    systems: Sequence[SystemScore]  # the best first
    pairs: Sequence[Rates]
    agreement: Agreement | None  # before any item was dropped
    dropped: int
    notes: Sequence[str]
    groups: Mapping[str, "Ranking"] = field(default_factory=dict)  # by trait, and by `by`
    normalised: bool = False  # whether the scores of ratings are z-scores

    def to_json(self) -> str:
        return to_json({"format": FORMAT, **vars(self)}, indent=1)

    def __repr__(self) -> str:
        from daemon_eval.human.rendering import render_ranking

        return render_ranking(self)


def rank(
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
    encoding: str = "utf-8",
) -> Ranking:
    """Over all the judgments, and in `groups` for each trait and each value of the column `by`.

    `keys` are the folders of the runs that sheets were made from. `cluster` is a column that says
    which judgments are not independent, and `weights` are MQM's, by severity or category.
    `fields` names the files' columns, as in `{"rating": "Answer.quality"}`.
    """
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
    kept = judged.agreed(tolerance) if drop_disagreements else judged
    before = dict(judged.groups())
    groups = {name: _ranking(own, before.get(name, own)) for name, own in kept.groups()}
    return replace(_ranking(kept, judged), groups=groups)


def _ranking(judgments: Judgments, before_dropping: Judgments) -> Ranking:
    table, kind = judgments.table, judgments.kind
    # Outside z-scores, a difference between systems may be one between their annotators.
    needs_offsets = kind != "pairwise" and not judgments.normalised
    model = OffsetModel(table) if needs_offsets and table["annotator"].nunique() > 1 else None
    systems, notes = _by_strength(table) if kind == "pairwise" else _by_mean(table, kind, model)
    sign = 1 if kind == "mqm" else -1
    systems.sort(key=lambda s: (math.inf if s.score is None else sign * s.score, s.name))
    least_p = None if model is None else (lambda a, b: model.p(b, a)) if kind == "mqm" else model.p
    pairs = rates(duels(judgments), [system.name for system in systems], least_p)
    if unmet := math.comb(len(systems), 2) - len(pairs):
        notes.append(f"Pairs of systems that were never compared on an item: {unmet:,}.")
    return Ranking(
        kind,
        len(table),
        table["cluster"].nunique(),
        systems,
        pairs,
        agreement(before_dropping),
        before_dropping.table["unit"].nunique() - table["unit"].nunique(),
        [*judgments.notes, *notes],
        normalised=judgments.normalised,
    )


def _by_strength(table: DataFrame) -> tuple[list[SystemScore], list[str]]:
    tournament = Tournament(table)
    sides = concat([table[["cluster", side]].rename(columns={side: "name"}) for side in "ab"])
    counts = sides.groupby("name")["cluster"].agg(["size", "nunique"])
    systems = {name: SystemScore(name, int(size)) for name, size in counts["size"].items()}
    if tournament.systems:
        logs = tournament.log_strengths(Reweighting(tournament.table["cluster"], _STRENGTH_DRAWS))
        ratings = tournament.elo(_ELO_DRAWS)
        for name, own, elo in zip(tournament.systems, logs.T, ratings.T, strict=True):
            clusters = int(counts["nunique"][name]) if name in tournament.bounded else 0
            log = t_interval(float(own[0]), own[1:], clusters)
            score, low, high = (
                None if x is None else math.exp(x) for x in (log.value, log.low, log.high)
            )
            rating = t_interval(float(elo.mean()), elo, clusters)
            systems[name] = replace(systems[name], score=score, low=low, high=high, elo=rating)
    return list(systems.values()), tournament.notes


def _by_mean(
    table: DataFrame, kind: Kind, model: OffsetModel | None
) -> tuple[list[SystemScore], list[str]]:
    """Each text counts once, however many annotators it had."""
    systems, items = [], set()
    is_confounded = model is not None and model.is_confounded
    for name, own in table.groupby("system"):
        texts = unit_means(own)
        raw, values = (
            Tally.of(texts[column].tolist(), texts["cluster"].tolist())
            for column in ("raw", "value")
        )
        mean = None
        if kind == "mqm":
            score = raw.estimate(lambda penalty: max(penalty, 0.0))
        elif model:
            score, mean = _widened(values.estimate(float), model.margin(name)), Estimate(raw.mean)
        else:
            score, mean = values.estimate(float), unless_constant(raw.estimate(float))
        score = Estimate(score.value) if is_confounded else unless_constant(score)
        systems.append(SystemScore(name, len(own), score.value, score.low, score.high, mean=mean))
        items.add(frozenset(texts["item"]))
    notes = ["The systems were not all judged on the same items."] * (len(items) > 1)
    if is_confounded:
        notes.append(
            "Each system rests on one annotator, so a better system cannot be told from a more "
            "generous annotator. There are no intervals, and p is 1 where the annotators differ."
        )
    return systems, notes


def _widened(figure: Estimate, margin: float) -> Estimate:
    if figure.value is None or figure.high is None:
        return figure
    margin = math.hypot(figure.high - figure.value, margin)
    return Estimate(figure.value, figure.value - margin, figure.value + margin)
