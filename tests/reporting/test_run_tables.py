"""The tables of costs and fits show each perplexity once, and never a fit's weights."""

from dataclasses import replace
from pathlib import Path

import pytest

import made_up
from daemon_eval import Estimate, Results, report
from daemon_eval.api.decoder import Fit
from daemon_eval.results.results import Perplexity
from made_up import FAR, NEAR

PACKED = "QUJD" * 1000


def table_with(field, values):
    """Return a table in which the named rows have these values of a field."""
    table = made_up.table()
    return replace(table, rows=[replace(r, **{field: values.get(r.name)}) for r in table.rows])


def perplexity(ebm, bound):
    return Perplexity(Estimate(26.5), Estimate(ebm), Estimate(bound), Estimate(3.25))


def costs(**perplexities):
    return " ".join(report(table_with("perplexity", perplexities)).split())


def test_perplexities_that_are_all_exact_take_one_column():
    printed = costs(greedy=perplexity(21.1, 21.1), **{FAR: perplexity(22.2, 22.2)})
    assert "base ppl ppl gain" in printed and "26.5 21.1 3.25" in printed
    assert "It is exact" in printed and "EBM" not in printed and "SIR" not in printed


def test_an_estimated_perplexity_takes_two_columns_and_the_exact_rows_are_named():
    estimated = {FAR: perplexity(22.2, 23.3)}
    printed = costs(greedy=perplexity(21.1, 21.1), **estimated)
    assert "base ppl EBM ppl SIR bound gain" in printed and "26.5 22.2 23.3 3.25" in printed
    assert "exact, and so equal, for greedy." in printed
    assert "exact" not in costs(**estimated) and "ppl" not in costs()


@pytest.fixture
def fitted():
    run = Results.load(Path(__file__).parents[1] / "results" / "format-1" / "run")
    saved = next(row.fit for row in run.rows if row.fit)
    parameters = {
        "temperature": 0.9,
        "tilt": {"seen": PACKED, "topic": PACKED},
        "bias": {str(token): 0.5 for token in range(2000)},
        "table": PACKED,
        "settings": {"repetition": 0.1},
    }
    return table_with("fit", {NEAR: replace(saved, fit=Fit(parameters))})


def test_a_fit_shows_its_settings_and_names_its_weights(fitted):
    printed = report(fitted)
    assert "\ntemperature=0.9 repetition=0.1\n" in printed
    assert "also holds tilt (seen and topic), bias (2,000 entries) and table." in printed


def test_no_format_holds_the_weights_of_a_fit(fitted):
    pages = [report(fitted, kind) for kind in ("text", "html", "markdown", "latex", "csv")]
    assert not any(PACKED[:40] in page for page in [*pages, fitted._repr_html_()])
