"""Blocks hold a report's tables as plain text, which each format then draws in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from daemon_eval.api.text import Estimate
from daemon_eval.results.results import Results, Row, Tuning
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.util.spec import write_value

DASH = "–"


@dataclass(frozen=True)
class Block:
    """A table as plain text, which a report format escapes and lays out.

    Attributes:
        title: The line above the table.
        headings: The title of each column. The first column names the rows.
        rows: Each row's cells. A cell holds a figure with its marks, and then, on a second line,
            its interval.
        notes: The sentences under the table, with the legend and every caveat.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def blocks(results: Results) -> list[Block]:
    """Return every table of a run. The main one is last, where a terminal leaves it in view."""
    fits = [fit_block(row.fit) for row in results.rows if row.fit]
    tunings = [_tuning_block(row.name, row.tuning) for row in results.rows if row.tuning]
    return [*tunings, *fits, _cost_block(results.rows), metric_block(results)]


def fit_block(saved: SavedFit) -> Block:
    """Return the table of a fit's targets, and of what it reached."""
    fit = saved.fit
    rows = [
        [
            c.metric,
            str(c.goal) if c.goal else _number(c.target),
            _number(c.reached, c.target or 1),
            f"{c.mu:.3g}",
            "" if c.met else "missed",
        ]
        for c in fit.constraints
    ]
    plain = [
        f"{k}={write_value(v)}"
        for k, v in fit.parameters.items()
        if isinstance(v, str | int | float)
    ]
    summary = [f"{saved.prompts} prompts, {fit.generated_tokens:,} tokens, {saved.seconds:.0f} s."]
    if fit.effective_sample_size is not None:
        summary.append(f"Effective sample size {fit.effective_sample_size:.1f}.")
    notes = [" ".join(summary), *([" ".join(plain)] if plain else []), *fit.notes]
    return Block(f"Fit of {saved.decoder}", ["", "target", "reached", "μ", ""], rows, notes)


def _tuning_block(name: str, tuning: Tuning) -> Block:
    rows = [[spec, cell(Estimate(value))] for spec, value in tuning.figures.items()]
    cost = f"{tuning.generated_tokens:,} tokens, {tuning.seconds:.0f} s."
    return Block(
        f"Choosing {name} on the fitting split", ["", tuning.metric], rows, [cost, *tuning.notes]
    )


def metric_block(results: Results) -> Block:
    """Return the main table, with its legend and its notes, as the built-in formats show it.

    Args:
        results: The results of one table.
    """
    rows = [
        [row.name, *(cell(row.metrics.get(n), _marks(row, n)) for n in results.columns)]
        for row in results.rows
    ]
    notes = ["Under each figure: its 95% interval over documents."]
    if any("±" in figure for row in rows for figure in row[1:]):
        notes.append("± is a spread over seeds alone, which leaves out the choice of texts.")
    if any(row.standings for row in results.rows):
        notes.append(
            "★ Significantly better than every other ranked row; = tied for best, since it loses "
            "to none. Better means nearer the humans, unless the metric has a direction."
        )
    if any(row.fitted for row in results.rows):
        notes.append("* Fitted, tuned or picked for by that decoder, so not independent evidence.")
    for name, floor in results.floors.items():
        heading = results.columns[name]["heading"]
        notes.append(
            f"Human floor: two samples of human text differ by {heading} {floor.mean:.2f} "
            f"(95th percentile {floor.p95:.2f})."
        )
    for row in results.rows:
        notes += [f"No {n} figure: {e.note}." for n, e in row.metrics.items() if e.note]
        missing = [f"{e.missing} for {n}" for n, e in row.metrics.items() if e.missing]
        if missing:
            notes.append(f"{row.name} has texts with no value: {', '.join(missing)}.")
    settings = results.settings
    title = f"{results.rows[0].texts} prompts from {settings['documents']} documents"
    if "seeds" in settings:  # Only texts that a run generated have seeds.
        source = settings.get("eval_data") or settings.get("data") or "the given texts"
        repeats = f", {len(settings['seeds'])} seeds" * (len(settings["seeds"]) > 1)
        title = f"{settings['model']} on {source}: {title}{repeats}"
    headings = ["", *(column.get("heading", name) for name, column in results.columns.items())]
    return Block(title, headings, rows, [*dict.fromkeys(notes), *results.notes, results.signature])


def _cost_block(rows: Sequence[Row]) -> Block:
    columns = {
        "length": [f"{row.mean_length:.1f}" for row in rows],
        "empty": [str(row.empty or DASH) for row in rows],
        "tokens": [DASH if r.generated_tokens is None else f"{r.generated_tokens:,}" for r in rows],
        "seconds": [DASH if row.seconds is None else f"{row.seconds:.1f}" for row in rows],
    }
    kinds = {"base ppl": "base", "EBM ppl": "ebm", "SIR bound": "sir_bound", "gain": "gain"}
    for heading, kind in kinds.items():
        columns[heading] = [cell(getattr(row.perplexity, kind, None)) for row in rows]
    columns["KL"] = [cell(row.kl) for row in rows]
    columns = {heading: cells for heading, cells in columns.items() if set(cells) != {DASH}}
    notes = [
        "Perplexity is of the human texts. EBM is optimistic; the SIR bound is pessimistic, and "
        "gain is its nats per text over the base model. Truncation and search have none."
    ]
    if "KL" in columns:
        notes.append(
            "KL is a trained model's from the base, in nats per text. Its own perplexity is exact, "
            "and stands under both EBM and SIR bound."
        )
    table = list(zip([row.name for row in rows], *columns.values(), strict=True))
    if "gain" in columns:
        return Block("Length, cost and perplexity", ["", *columns], table, notes)
    return Block("Length and cost", ["", *columns], table)


def _marks(row: Row, column: str) -> str:
    standing = {"best": "★ ", "tied": "= ", None: ""}[row.standings.get(column)]
    return standing + "*" * (column in row.fitted)


def cell(estimate: Estimate | None, marks: str = "") -> str:
    """Write a figure after its marks, with its interval on a second line."""
    if estimate is None or estimate.value is None:
        return DASH
    figure = marks + _number(estimate.value)
    if estimate.spread is not None and estimate.standard_error is None:
        return f"{figure}\n± {estimate.spread:.1f}"
    if estimate.low is None or estimate.high is None:
        return figure
    separator = ".." if estimate.low < 0 else DASH
    low, high = _number(estimate.low, estimate.high), _number(estimate.high, estimate.low)
    return f"{figure}\n{low}{separator}{high}"


def _number(value: float, beside: float = 0.0) -> str:
    """Round a value. A tiny one gets an exponent, unless the value `beside` it is not tiny."""
    size = abs(value)
    if size >= 1e6 or 0 < size <= max(size, abs(beside)) < 0.005:
        return f"{value:.1e}"
    return f"{value:.{2 if size < 10 else 1 if size < 1000 else 0}f}"
