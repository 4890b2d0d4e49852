"""The profile's table says, for each row, how its texts differ from the human ones."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from daemon_eval.reporting.blocks import Block
from daemon_eval.results.profile import Profile, Term, TraitGap
from daemon_eval.results.results import Results

_GAPS_SHOWN = 4
_WIDTH = 100


def profile_block(results: Results) -> Block | None:
    """Return each row's largest gaps and its words, or None if no row has a profile."""
    profiles = {row.name: row.profile for row in results.rows if row.profile}
    if not profiles:
        return None
    rows, shown = [], set[str]()
    for name, profile in profiles.items():
        gaps = [gap for gap in profile.gaps if gap.significant][:_GAPS_SHOWN]
        shown.update(gap.trait for gap in gaps)
        lines = [gap_cells(gap) for gap in gaps] or [["no clear gap", "", "", ""]]
        rows += [["" if at else name, *cells] for at, cells in enumerate(lines)]
    notes = ["Only gaps beyond noise are shown. An s.d. is a standard deviation of human texts."]
    notes += [
        f"{name}: {column['description']}"
        for name, column in results.columns.items()
        if name in shown and column.get("description")
    ]
    usage = [line for name, profile in profiles.items() for line in _usage(name, profile)]
    if usage:
        notes.append("After each word: the share of the row's texts with it, and of human texts.")
    notes += usage or ["No word or phrase is clearly overused or underused."]
    headings = ["", "trait", "gap", "this row", "human"]
    return Block("Profile: how each row differs from human text", headings, rows, notes)


def gap_cells(gap: TraitGap) -> list[str]:
    """Write a gap's trait, its size, the row's mean and the human mean."""
    size = "higher" if gap.mean > gap.human_mean else "lower"
    size = f"{size} (human s.d. is 0)" if gap.gap is None else f"{abs(gap.gap):.2f} s.d. {size}"
    digits = 2 if max(abs(gap.mean), abs(gap.human_mean)) < 10 else 1
    return [gap.trait, size, f"{gap.mean:.{digits}f}", f"{gap.human_mean:.{digits}f}"]


def _usage(name: str, profile: Profile) -> Iterator[str]:
    lists = {
        "  overused words: ": profile.overused_words,
        "  overused phrases: ": profile.overused_phrases,
        "  underused words: ": profile.underused_words,
        "  underused phrases: ": profile.underused_phrases,
    }
    if any(lists.values()):
        yield name
        yield from (_line(start, terms) for start, terms in lists.items() if terms)


def _line(start: str, terms: Sequence[Term]) -> str:
    """Write as many of the terms as fit on one line, and at least one."""
    items = [f'"{t.text}" {percent(t.percent)} vs {percent(t.human_percent)}' for t in terms]
    while len(items) > 1 and cell_len(start + ", ".join(items)) > _WIDTH:
        items.pop()
    return start + ", ".join(items)


def percent(value: float) -> str:
    """Write a share of texts, so that a rare term is not shown as absent."""
    return f"{value:.1g}%" if value < 0.95 else f"{value:.0f}%"
