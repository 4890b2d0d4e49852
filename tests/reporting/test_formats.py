import csv
import io

import pytest
from markdown_it import MarkdownIt

import daemon_eval
import tiny
from daemon_eval import Results, Row, UserError
from daemon_eval.cli import main

HOSTILE = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "=1+1 | **b** \\input{x} $y$ 50% [a](b)\n- c",
    " one two three four one two three",
]
NAME = "=</text><b>$x_1$|\\relax"
PROMPTS = [f"prompt {n}" for n in range(24)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_folder, encoder_folder):
    out = tmp_path_factory.mktemp("scored")
    texts = {NAME: HOSTILE + tiny.documents(20, 6), "plain": tiny.documents(24, 6, seed=1)}
    judges = {"model": tiny_folder, "encoder": encoder_folder}
    metrics = ["coherence", "diversity", "delta-ref"]
    daemon_eval.score(texts, PROMPTS, tiny.documents(24, 6, 2), **judges, metrics=metrics, out=out)
    return out


def test_a_stored_run_opens_whole(small, tmp_path):
    results = daemon_eval.run(
        **small | {"decoders": ["top-k:k=[1,2],tune=tok-rep-8", "daemon"]}, out=tmp_path
    )
    assert Results.load(tmp_path).to_json() == results.to_json()
    with pytest.raises(UserError, match="no finished run"):
        Results.load(tmp_path / "units")


def test_markdown_keeps_text_as_text(folder):
    parser = MarkdownIt("commonmark").enable("table")
    tokens = parser.parse(daemon_eval.report(folder, "markdown", texts=True))
    cells = [
        "".join("\n" if part.content == "<br>" else part.content for part in token.children)
        for token in tokens
        if token.type == "inline"
    ]
    assert {NAME, *(text.strip() for text in HOSTILE)} <= set(cells)
    assert "<img" not in parser.renderer.render(tokens, parser.options, {})


def latex_of(name):
    row = Row(name, 1, 0, 1.0, {})
    return daemon_eval.report(Results("", None, [row], {}, {"documents": 1}, {}, ""), "latex")


def test_latex_keeps_text_as_text(folder):
    page = daemon_eval.report(folder, "latex", texts=True)
    assert r"\textbackslash{}input\{x\} \$y\$ 50\%" in page
    assert r"{}[a]-{}-b" in latex_of("[a]--b")
    assert r"\input" not in page and r"\relax" not in page
    assert r"$\Delta$ref" in daemon_eval.report(folder, "latex")


def test_csv_has_exact_figures_and_no_formulas(folder, tmp_path):
    assert main(["report", str(folder), "--out", str(tmp_path / "table.csv")]) == 0
    records = list(csv.DictReader(io.StringIO((tmp_path / "table.csv").read_text())))
    (own,) = (r for r in records if (r["row"], r["metric"]) == (f"'{NAME}", "diversity"))
    assert float(own["value"]) == Results.load(folder)[NAME].metrics["diversity"].value
    texts = csv.DictReader(io.StringIO(daemon_eval.report(folder, "csv", texts=True)))
    assert f"'{HOSTILE[2]}" in [record["text"] for record in texts]


def test_merging_joins_rows_but_never_two_metrics_of_one_name(small, tmp_path):
    small |= {"metrics": ["diversity", "exp-entropy"], "decoders": ["greedy"]}
    other_judge = {
        "evaluator": tiny.save(tmp_path / "judge", seed=1),
        "decoders": ["greedy", "sample"],
    }
    runs = [daemon_eval.run(**small | change) for change in ({}, other_judge, {"eval_size": 9})]
    lines = daemon_eval.report(runs, "markdown").splitlines()
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|"]
    assert table[0] == ["", "diversity", r"exp-entropy \#1", r"exp-entropy \#2"]
    assert [row[0] for row in table[2:]] == [
        "reference",
        "greedy",
        "sample",
        "",
        "---",
        "reference",
        "greedy",
    ]
    assert ["–" in row for row in table[2:5]] == [False, False, True]
