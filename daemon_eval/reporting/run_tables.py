"""The tables of a run are put in order here, with those of its fits and its costs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from daemon_eval.api.text import Estimate
from daemon_eval.reporting.blocks import DASH, Block, cell, number
from daemon_eval.reporting.profile import profile_block
from daemon_eval.results.results import Results, Row, Tuning
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.util.errors import listed
from daemon_eval.util.spec import write_value

_LONGEST_VALUE = 200  # A longer string is data, such as packed weights, and no setting.
_MOST_KEYS = 12


def supporting_blocks(results: Results) -> list[Block]:
    """Return every table but the metrics', in the order in which a terminal leads up to those."""
    profile = profile_block(results)
    return [*fit_and_cost_blocks(results), *([profile] if profile else [])]


def fit_and_cost_blocks(results: Results) -> list[Block]:
    """Return the tables of how the rows were tuned and fitted, and last that of their costs."""
    fits = [fit_block(row.fit) for row in results.rows if row.fit]
    tunings = [_tuning_block(row.name, row.tuning) for row in results.rows if row.tuning]
    return [*tunings, *fits, _cost_block(results.rows)]


def fit_block(saved: SavedFit) -> Block:
    """Return the table of a fit's targets, and of what it reached."""
    fit = saved.fit
    rows = [
        [
            c.metric,
            str(c.goal) if c.goal else number(c.target),
            number(c.reached, c.target or 1),
            f"{c.mu:.3g}",
            "" if c.met else "missed",
        ]
        for c in fit.constraints
    ]
    summary = [f"{saved.prompts} prompts, {fit.generated_tokens:,} tokens, {saved.seconds:.0f} s."]
    if fit.effective_sample_size is not None:
        summary.append(f"Effective sample size {fit.effective_sample_size:.1f}.")
    notes = [" ".join(summary), *_parameter_notes(fit.parameters), *fit.notes]
    return Block(f"Fit of {saved.decoder}", ["", "target", "reached", "μ", ""], rows, notes)


def _parameter_notes(parameters: Mapping[str, Any]) -> Iterator[str]:
    """Write a fit's settings out, and only name its weights, which may take megabytes."""
    own = dict(parameters)
    if isinstance(own.get("settings"), dict):
        own |= own.pop("settings")
    plain, weights = [], []
    for name, value in own.items():
        if isinstance(value, dict) and value:
            keys = listed([*map(str, value)]) if len(value) <= _MOST_KEYS else None
            weights.append(f"{name} ({keys or f'{len(value):,} entries'})")
        elif isinstance(value, str) and len(value) > _LONGEST_VALUE:
            weights.append(name)
        elif isinstance(value, str | int | float):
            plain.append(f"{name}={write_value(value)}")
    if plain:
        yield " ".join(plain)
    if weights:
        yield f"The fit also holds {listed(weights)}."


def _tuning_block(name: str, tuning: Tuning) -> Block:
    # A setting that was dropped early has a figure for fewer prompts, so those come last.
    specs = sorted(tuning.figures, key=lambda spec: -tuning.prompts.get(spec, 0))
    rows = [
        [spec, cell(Estimate(tuning.figures[spec])), str(tuning.prompts.get(spec, "all"))]
        for spec in specs
    ]
    cost = f"{tuning.generated_tokens:,} tokens, {tuning.seconds:.0f} s."
    if tuning.budget:
        cost = f"{sum(tuning.prompts.values()):,} texts of a budget of {tuning.budget:,}, {cost}"
    if len(set(tuning.prompts.values())) > 1:
        cost += " Figures compare only where they are for as many prompts."
    title = f"Choosing {name} on the fitting split" + " by the verdict's rule" * tuning.by_verdict
    return Block(title, ["", tuning.metric, "prompts"], rows, [cost, *tuning.notes])


def _cost_block(rows: Sequence[Row]) -> Block:
    columns = {
        "length\nin tokens": [f"{row.mean_length:.1f}" for row in rows],
        "ran into\nthe limit": [DASH if r.cut_off is None else f"{r.cut_off:.0f}%" for r in rows],
        "empty\ntexts": [str(row.empty or DASH) for row in rows],
        "tokens\ngenerated": [
            DASH if row.generated_tokens is None else f"{row.generated_tokens:,}" for row in rows
        ],
        "seconds": [DASH if row.seconds is None else f"{row.seconds:.1f}" for row in rows],
    }
    kinds, explanation = _perplexity_columns(rows)
    for heading, kind in kinds.items():
        columns[heading] = [cell(getattr(row.perplexity, kind, None)) for row in rows]
    columns["KL"] = [cell(row.kl) for row in rows]
    columns = {heading: cells for heading, cells in columns.items() if set(cells) != {DASH}}
    table = list(zip([row.name for row in rows], *columns.values(), strict=True))
    notes = [explanation] if "gain" in columns else []
    if "KL" in columns:
        notes.append("KL is a trained model's from the base, in nats per text.")
    title = "Length, cost and perplexity" if "gain" in columns else "Length and cost"
    return Block(title, ["", *columns], table, notes)


def _perplexity_columns(rows: Sequence[Row]) -> tuple[dict[str, str], str]:
    """Return the fields of `Perplexity` to show, by their headings, and a note on them."""
    is_exact = {
        row.name: math.isclose(found.ebm.value or 0, found.sir_bound.value or 0)
        for row in rows
        if (found := row.perplexity)
    }
    note = "Perplexity (ppl) is of the human texts, and lower is better. "
    gain = "The gain is a human text's log-probability less the base model's, in nats"
    if all(is_exact.values()):
        note += f"It is exact, for the base model (base ppl) and for the row (ppl). {gain}."
        return {"base ppl": "base", "ppl": "ebm", "gain": "gain"}, note
    note += "EBM ppl is an optimistic estimate of the row's, and the SIR bound a pessimistic one. "
    if exact := [name for name in is_exact if is_exact[name]]:
        note += f"Both are exact, and so equal, for {listed(exact)}. "
    kinds = {"base ppl": "base", "EBM ppl": "ebm", "SIR bound": "sir_bound", "gain": "gain"}
    return kinds, f"{note}{gain}, by the bound."
