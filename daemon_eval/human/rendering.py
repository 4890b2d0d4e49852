"""Drawing rankings and correlations as the terminal's tables."""

from collections.abc import Iterator
from itertools import pairwise

from daemon_eval.api.text import Estimate
from daemon_eval.human.correlation import Correlations
from daemon_eval.human.ranking import Ranking
from daemon_eval.reporting.blocks import Block, cell
from daemon_eval.reporting.terminal import draw
from daemon_eval.stats.significance import ALPHA

_MOST_PAIRS = 28  # Eight systems make this many pairs.
_SCORES = {
    "pairwise": ("Bradley-Terry", "A system beats another at the odds of their strengths."),
    "ratings": ("z-score", "Ratings are normalised for each annotator, then averaged."),
    "mqm": ("MQM penalty", "The penalty is weighted errors per segment, so lower is better."),
}
_ADJUSTED = (
    "adjusted mean",
    "The annotators did not see like shares of the systems, so z-scores would mislead. Where they "
    "overlap, each one's offset is taken off instead. Intervals cover who rated.",
)
_INTERVALS = "Under a figure: its 95% interval over clusters, where there are enough that differ."
_ORDER = "The order is by score alone: only a * on a pair says that two systems differ."


def render_ranking(ranking: Ranking, colour: bool = False) -> str:
    parts = [*ranking.groups.items(), ("", ranking)]
    return draw([block for name, part in parts for block in _ranking_blocks(name, part)], colour)


def render_correlations(found: Correlations, colour: bool = False) -> str:
    parts = [*found.groups.items(), ("", found)]
    return draw(
        [block for name, part in parts for block in _correlation_blocks(name, part)], colour
    )


def _title(group: str, found: Ranking | Correlations) -> str:
    name = group or "All together" * bool(found.groups)
    return f"{name}{': ' * bool(name)}{found.judgments:,} judgments in {found.clusters:,} clusters"


def _ranking_blocks(group: str, ranking: Ranking) -> Iterator[Block]:
    """Yield a group's tables. Notes that hold for every group go under the last tables alone."""
    systems, (score, meaning) = ranking.systems, _SCORES[ranking.kind]
    if ranking.kind == "ratings" and not ranking.normalised:
        score, meaning = _ADJUSTED
    columns = {score: [cell(Estimate(each.score, each.low, each.high)) for each in systems]}
    if ranking.kind == "pairwise":
        columns["Elo"] = [_elo_cell(each.elo) for each in systems]
    if ranking.kind == "ratings":
        columns["mean"] = [cell(each.mean) for each in systems]
    columns["judgments"] = [f"{each.judgments:,}" for each in systems]
    notes = [] if group else [f"{_INTERVALS} {meaning}", _ORDER]
    if agreed := ranking.agreement:
        alpha = "" if agreed.alpha is None else f"; Krippendorff's α is {agreed.alpha:.2f}"
        notes.append(
            f"Of {agreed.items:,} items that were judged more than once, two judgments give the "
            f"same answer {agreed.same:.1f}% of the time{alpha}."
        )
    elif not group:
        notes.append("No item has two annotators, so their agreement is unknown.")
    rows = list(zip([each.name for each in systems], *columns.values(), strict=True))
    yield Block(_title(group, ranking), ["", *columns], rows, [*notes, *ranking.notes])
    if ranking.pairs:
        yield _pair_block(group, ranking)


def _pair_block(group: str, ranking: Ranking) -> Block:
    pairs = ranking.pairs
    notes = [
        "* Wins and losses differ, by a sign test over clusters, with p corrected for the number "
        "of pairs" + " in this table alone" * bool(ranking.groups) + "."
    ]
    if len(pairs) > _MOST_PAIRS:
        neighbours = set(pairwise(each.name for each in ranking.systems))
        notes.append(f"Only neighbours in the ranking are shown. --json has all {len(pairs):,}.")
        pairs = [pair for pair in pairs if (pair.a, pair.b) in neighbours]
    rows = []
    for pair in pairs:
        counts, p = (pair.wins, pair.ties, pair.losses), pair.adjusted_p
        shares = [f"{100 * count / sum(counts):.1f}" for count in counts]
        shown = "* " * (p <= ALPHA) + ("< 0.001" if p < 0.001 else f"{p:.3f}")
        rows.append([f"{pair.a} against {pair.b}", *shares, f"{sum(counts):,}", shown])
    title = f"{group}: pairs" if group else "Pairs"
    return Block(title, ["", "win %", "tie %", "loss %", "of", "p"], rows, [] if group else notes)


def _correlation_blocks(group: str, found: Correlations) -> Iterator[Block]:
    headings = ["", "better", "accuracy %", "Pearson", "Spearman", "Kendall"]
    per_text, per_system = (
        [
            [metric.name, metric.better, *map(cell, vars(level).values())]
            for metric in found.metrics
            if (level := getattr(metric, name))
        ]
        for name in ("per_text", "per_system")
    )
    missing = [f"{each.missing} for {each.name}" for each in found.metrics if each.missing]
    notes = [f"Texts with no value: {', '.join(missing)}."] * bool(missing)
    yield Block(f"{_title(group, found)}, per text", headings, per_text, notes)
    notes = [
        f"{_INTERVALS} Accuracy is how often the metric prefers what people preferred; chance is "
        "50. A metric whose better end is the lower has its sign turned.",
        "The intervals hold for these systems and annotators, and say nothing of others.",
        *["A correlation over systems takes at least three."] * (len(found.systems) < 3),
    ]
    title = f"{group}{': ' * bool(group)}{len(found.systems)} systems, per system"
    yield Block(title, headings, per_system, [*([] if group else notes), *found.notes])


def _elo_cell(rating: Estimate | None) -> str:
    if rating is None or rating.low is None:
        return cell(rating)
    return f"{rating.value:.0f}\n{rating.low:.0f}–{rating.high:.0f}"
