"""The tables keep independent evidence apart, mark only what was tested, and end in the verdict."""

import csv
import io
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from daemon_eval import Estimate, Results, Row, metric_block, report
from daemon_eval.reporting.terminal import render
from daemon_eval.results.profile import Profile, TraitGap
from daemon_eval.results.results import Comparison, Verdict

LONG = [f"sample:temperature=0.7,top-p=0.8,top-k={k}" for k in (20, 40)]
FITTED = ["seq-rep-4", "tok-rep-32", "coherence", "diversity", "exp-entropy", "delta-ref"]
COLUMNS = {
    **{name: {"direction": "human"} for name in FITTED},
    "mauve": {"direction": "higher"},
    "accuracy": {"direction": "higher", "role": "accuracy", "unit": "%"},
    "mmd": {"direction": "lower", "role": "nearness", "unit": "× 1000"},
}
VERDICT = "daemon is nearest <b>to</b> 100% of $human_text$. " + "It gives up nothing. " * 9


def table(columns=COLUMNS, **changes):
    figures = {name: Estimate(20.5, 10.5, 30.5) for name in columns}
    ways = {"mmd": {"first": Estimate(17.25), "owner/second": Estimate(23.75)}}
    rows = [
        Row("reference", 5, 0, 8.0, figures),
        *(Row(name, 5, 0, 8.0, figures, parts=ways, standings={"mauve": "tied"}) for name in LONG),
        Row("daemon", 5, 0, 8.0, figures, fitted=FITTED, standings={"mmd": "tied"}),
    ]
    comparisons = [
        Comparison("mmd", LONG[0], "daemon", 1.0, 0.001, 0.002),
        Comparison("mauve", *LONG, 1.0, 0.5, 1.0),
    ]
    described = {n: {"heading": n, "signature": n, **column} for n, column in columns.items()}
    signature = "|".join(f"setting-{n}=value" for n in range(12))
    settings = {"documents": 5, "model": "m"}
    results = Results(signature, None, rows, described, settings, {}, "", (), comparisons)
    return replace(results, **{"verdict": Verdict(["daemon"], VERDICT.strip())} | changes)


def with_traits(count):
    traits = {f"trait-{n}": {"direction": "human", "role": "trait"} for n in range(count)}
    results = table(COLUMNS | traits)
    profile = Profile([TraitGap("trait-0", 2.0, 1.0, 0.5, True)])
    rows = [results.rows[0], *(replace(row, profile=profile) for row in results.rows[1:])]
    return replace(results, rows=rows)


def test_independent_evidence_comes_first_and_fitted_columns_stand_apart():
    page = repr(table())
    evidence, fitted = page.split("Independent evidence")[1].split("some row was fitted to")
    assert evidence.splitlines()[1].split() == ["mmd", "accuracy", "mauve"]
    assert evidence.splitlines()[2].split() == ["unit", "×", "1000", "%"]
    assert evidence.splitlines()[3].split() == ["better", "if", "lower", "higher", "higher"]
    assert re.search(r"first +second\n.*\n.* 17.2 +23.8", evidence)
    assert fitted.splitlines()[1].split() == FITTED
    assert "daemon was fitted or tuned to all these columns" in fitted
    assert re.search(r"length\n +in tokens", page)


def test_only_a_row_that_was_shown_to_lose_is_marked():
    block = metric_block(table())
    cells = (
        (row[0], *each) for row in block.rows for each in zip(block.headings, row, strict=True)
    )
    assert [(name, column) for name, column, cell in cells if "†" in cell] == [(LONG[0], "mmd")]
    assert any(note.startswith("† means") for note in block.notes)
    assert "†" not in repr(table(comparisons=table().comparisons[1:]))


@pytest.mark.parametrize("width", [None, 40, 60, 100])
def test_everything_fits_and_no_name_or_word_is_lost(monkeypatch, width):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: bool(width))
    monkeypatch.setitem(os.environ, "COLUMNS", str(width or 300))
    page = repr(with_traits(20))
    assert max(map(len, page.splitlines())) <= (width or 100)
    assert "top-k=20" in page and "top-k=40" in page and "…" not in page
    assert table().signature in page.replace("\n", "")
    assert page.split("Verdict\n")[1].split() == VERDICT.split()


def test_the_verdict_is_not_dimmed():
    notes, verdict = render(table(), colour=True).split("daemon is nearest")
    assert notes.endswith("\n") and "\x1b" in notes and "\x1b" not in verdict


def test_the_profile_stands_in_for_many_traits_unless_they_are_fitted_or_it_is_missing():
    many = with_traits(20)
    assert "trait-1" not in repr(many) and "trait-1" in repr(with_traits(2))
    assert "trait-1" in repr(replace(many, rows=[replace(r, profile=None) for r in many.rows]))
    fitted = replace(many, rows=[*many.rows[:-1], replace(many.rows[-1], fitted=["trait-7"])])
    assert "trait-7" in repr(fitted) and "trait-8" not in repr(fitted)
    assert metric_block(many).headings[1:] == list(many.columns)


def test_the_whole_table_says_in_its_notes_what_its_headings_cannot():
    notes = "\n".join(metric_block(table()).notes)
    assert VERDICT.strip() in notes and "Better if lower: mmd (× 1000)." in notes
    assert "daemon was fitted or tuned to seq-rep-4, tok-rep-32, " in notes


def test_every_format_has_the_verdict_as_text():
    for page in (table()._repr_html_(), report(table(), "html")):
        assert page.index("nearest &lt;b&gt;to") < page.index("<table")
    assert r"nearest \<b\>to\</b\> 100% of \$human\_text\$" in report(table(), "markdown")
    printed = "\n".join(x for x in report(table(), "latex").splitlines() if x[:1] != "%")
    assert r"100\% of \$human\_text\$" in printed and printed.isascii()


def record(prompt, text, reference, **shown):
    about = {"row": "daemon", "seed": 0, "example": 0, "scores": shown, "shown": shown}
    return about | {"prompt": prompt, "text": text, "reference": reference}


def test_exports_of_texts_hold_the_replies_to_questions():
    results = table(texts=[record("Once", "upon", "more")], answers=[record("2+2?", "Five", "4")])
    for runs in (results, [results, results]):
        records = csv.DictReader(io.StringIO(report(runs, "csv", texts=True)))
        assert [(r["text"], r["answer"]) for r in records] == [("upon", ""), ("Five", "4")]
    assert "| daemon | 2+2? | Five | 4 |" in report(results, "markdown", texts=True)
    assert "daemon & 2+2? & Five & 4" in report(results, "latex", texts=True)


def test_a_merged_table_has_no_verdict_and_says_how_to_get_one():
    page = " ".join(report([table(), table()]).split())
    assert "is nearest" not in page and "†" not in page
    assert "give the runs' folders to `daemon-eval score`" in page and "17.2 23.8" in page


def test_merging_never_joins_the_accuracies_on_different_questions():
    one, other = (table(answers=[record(q, "4", "4", accuracy=1)]) for q in ("2+2?", "3+1?"))
    assert "accuracy #2" in report([one, other]) and "#" not in report([one, one])


def test_a_run_of_an_earlier_release_still_prints():
    page = report(Path(__file__).parents[1] / "results" / "format-1" / "run")
    assert "Independent evidence" in page and "324.8" in page and "Verdict" not in page
