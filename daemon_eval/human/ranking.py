"""`human rank` puts systems in order, by what people said of their texts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pandas import DataFrame, concat

from daemon_eval.api.text import Estimate
from daemon_eval.human.agreement import Agreement, agreement
from daemon_eval.human.bootstrap import (
    BayesianBootstrap,
    drop_empty_interval,
    snapped_to_zero,
    t_interval,
)
from daemon_eval.human.columns import Kind
from daemon_eval.human.judgments import Judgments, unit_means
from daemon_eval.human.normalisation import OffsetModel
from daemon_eval.human.pair_tests import PairTest, compare_pairs
from daemon_eval.human.reading import Paths, read_judgments
from daemon_eval.human.tournament import Tournament
from daemon_eval.stats.intervals import Tally
from daemon_eval.util.storage import FORMAT, to_json

_STRENGTH_DRAWS = 200
_ELO_DRAWS = 100


@dataclass(frozen=True)
class SystemScore:
    """One system's place in a ranking.

    Attributes:
        name: The system's name.
        judgments: The number of judgments that it took part in.
        score: Its Bradley-Terry strength, its mean z-score or adjusted mean, or its MQM penalty.
        low: The lower end of the score's 95% interval.
        high: The upper end of that interval.
        elo: Its Elo rating, for pairwise judgments.
        mean: The mean of its ratings as they were given.
    """

    name: str
    judgments: int
    score: float | None = None
    low: float | None = None
    high: float | None = None
    elo: Estimate | None = None
    mean: Estimate | None = None


@dataclass(frozen=True, repr=False)
class Ranking:
    """The result of `rank`. It prints as tables.

    Attributes:
        kind: The kind of judgment, which is `pairwise`, `ratings` or `mqm`.
        judgments: The number of judgments that were used.
        clusters: The number of independent clusters that they form.
        systems: Each system's `name`, `score`, `low` and `high`, with the best first.
        pairs: The `wins`, `ties`, `losses` and `adjusted_p` of each system `a` against a later `b`.
        agreement: The annotators' agreement, before any item was dropped.
        dropped: The number of items that were dropped because annotators disagreed.
        notes: Sentences on what was read and what was left out.
        groups: The same result for each trait and each value of the column `by`.
        normalised: Whether the scores of ratings are z-scores.
    """

    kind: Kind
    judgments: int
    clusters: int
    systems: Sequence[SystemScore]
    pairs: Sequence[PairTest]
    agreement: Agreement | None
    dropped: int
    notes: Sequence[str]
    groups: Mapping[str, Ranking] = field(default_factory=dict)
    normalised: bool = False

    def to_json(self) -> str:
        """Return what `human rank --json` prints."""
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
    """Rank the systems by their judgments, and test each pair of them for a difference.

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
        encoding: The encoding of the files.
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
    kept = judged.without_disagreements(tolerance) if drop_disagreements else judged
    before = dict(judged.groups())
    groups = {name: _ranking(group, before.get(name, group)) for name, group in kept.groups()}
    return replace(_ranking(kept, judged), groups=groups)


def _ranking(judgments: Judgments, before_dropping: Judgments) -> Ranking:
    table, kind = judgments.table, judgments.kind
    # Without z-scores, a difference between systems may be one between their annotators.
    needs_offsets = kind != "pairwise" and not judgments.normalised
    model = OffsetModel(table) if needs_offsets and table["annotator"].nunique() > 1 else None
    systems, notes = _by_strength(table) if kind == "pairwise" else _by_mean(table, kind, model)
    if kind == "ratings":
        systems = _within_scale(systems, judgments, notes)
    sign = 1 if kind == "mqm" else -1
    systems.sort(key=lambda s: (math.inf if s.score is None else sign * s.score, s.name))

    def offset_test(winner: str, loser: str) -> float:
        if model is None:
            return 0.0
        # In MQM, the winner has the lower penalty.
        return model.p_value(loser, winner) if kind == "mqm" else model.p_value(winner, loser)

    pairs = compare_pairs(judgments.as_pairs(), [system.name for system in systems], offset_test)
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
    """Score each system by its Bradley-Terry strength and its Elo rating."""
    tournament = Tournament(table)
    sides = concat([table[["cluster", side]].rename(columns={side: "name"}) for side in "ab"])
    counts = sides.groupby("name")["cluster"].agg(["size", "nunique"])
    systems = {name: SystemScore(name, int(size)) for name, size in counts["size"].items()}
    if tournament.systems:
        logs = tournament.log_strengths(
            BayesianBootstrap(tournament.table["cluster"], _STRENGTH_DRAWS)
        )
        ratings = tournament.elo(_ELO_DRAWS)
        for name, draws, elo in zip(tournament.systems, logs.T, ratings.T, strict=True):
            clusters = int(counts["nunique"][name]) if name in tournament.bounded else 0
            log = t_interval(float(draws[0]), draws[1:], clusters)
            score, low, high = (
                None if x is None else math.exp(x) for x in (log.value, log.low, log.high)
            )
            rating = t_interval(float(elo.mean()), elo, clusters)
            systems[name] = replace(systems[name], score=score, low=low, high=high, elo=rating)
    return list(systems.values()), tournament.notes


def _by_mean(
    table: DataFrame, kind: Kind, model: OffsetModel | None
) -> tuple[list[SystemScore], list[str]]:
    """Score each system by its mean. A text counts once, however many annotators it had."""
    systems, items = [], set()
    is_confounded = model is not None and model.is_confounded
    for name, rows in table.groupby("system"):
        texts = unit_means(rows)
        raw, values = (
            Tally.of(texts[column].tolist(), texts["cluster"].tolist())
            for column in ("raw", "value")
        )
        mean = None
        if kind == "mqm":
            score = raw.estimate(lambda penalty: max(penalty, 0.0))
        elif model:
            score = _widened(values.estimate(snapped_to_zero), model.margin(name))
            mean = Estimate(snapped_to_zero(raw.mean))
        else:
            score = values.estimate(snapped_to_zero)
            mean = drop_empty_interval(raw.estimate(snapped_to_zero))
        score = Estimate(score.value) if is_confounded else drop_empty_interval(score)
        systems.append(SystemScore(name, len(rows), score.value, score.low, score.high, mean=mean))
        items.add(frozenset(texts["item"]))
    notes = ["The systems were not all judged on the same items."] * (len(items) > 1)
    if is_confounded:
        notes.append(
            "Each system rests on one annotator, so a better system cannot be told from a more "
            "generous annotator. There are no intervals, and p is 1 where the annotators differ."
        )
    return systems, notes


def _within_scale(
    systems: list[SystemScore], judgments: Judgments, notes: list[str]
) -> list[SystemScore]:
    """Cut the intervals off at the ends of the rating scale, or at the z-scores of those ends."""
    table = judgments.table
    ends = float(table["lowest"].min()), float(table["highest"].max())
    score_ends = float(table["lowest_value"].min()), float(table["highest_value"].max())
    clipped = []
    for system in systems:
        score = _clipped(Estimate(system.score, system.low, system.high), *score_ends)
        mean = system.mean and _clipped(system.mean, *ends)
        clipped.append(replace(system, low=score.low, high=score.high, mean=mean))
    if clipped != systems:
        scale = "the scale" if table["scale"].notna().all() else "an assumed scale"
        also = ", or to the z-scores of its ends" * judgments.normalised
        notes.append(f"Intervals are cut to {scale}, from {ends[0]:g} to {ends[1]:g}{also}.")
    return clipped


def _clipped(figure: Estimate, lowest: float, highest: float) -> Estimate:
    if figure.value is None or figure.low is None or figure.high is None:
        return figure
    # An offset can take an adjusted mean off the scale, and its interval must still hold it.
    low = max(figure.low, min(lowest, figure.value))
    high = min(figure.high, max(highest, figure.value))
    return drop_empty_interval(replace(figure, low=low, high=high))


def _widened(figure: Estimate, margin: float) -> Estimate:
    if figure.value is None or figure.high is None:
        return figure
    margin = math.hypot(figure.high - figure.value, margin)
    return Estimate(figure.value, figure.value - margin, figure.value + margin)
