"""The columns are found in judgments as other tools save them."""

import json

import pytest

from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.human import rank


def counts(found):
    return [(p.a, p.b, p.wins, p.ties, p.losses) for p in found.pairs]


def test_a_crowd_platforms_export_is_read_with_named_fields(table, capsys):
    header = "HITId,WorkerId,AssignmentStatus,Input.sys1,Input.sys2,Answer.best,Approve,Reject"
    said = [("Approved", "A"), ("Submitted", "A"), ("Rejected", "B"), ("Approved", "{}")]
    rows = [
        (hit, who, status, "x", "y", best)
        for hit in "hi"
        for who, (status, best) in enumerate(said)
    ]
    command = ["human", "rank", str(table(header, rows)), "--json"]
    assert main(command) == 2
    assert "--field" in capsys.readouterr().err
    fields = ["model_a=Input.sys1", "model_b=Input.sys2", "winner=Answer.best"]
    assert main([*command, *(f"--field={each}" for each in fields)]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["pairs"][0]["wins"], found["judgments"], found["clusters"]) == (4, 4, 2)
    rejected, blank, read = found["notes"][:3]
    assert rejected.startswith("Left out 2") and blank.startswith("Left out 2")
    assert read.endswith(f"{', '.join(fields)}, annotator=WorkerId, item=HITId.")


def test_hits_that_show_one_prompt_are_one_item(table):
    rows = [(f"{s}{n}", "w", f"p{n}", s, r) for n in range(3) for s, r in (("x", 4), ("y", 2))]
    found = rank(table("HITId,WorkerId,Input.prompt,Input.system,Answer.rating", rows))
    assert counts(found) == [("x", "y", 3, 0, 0)]


def test_alpaca_evals_annotations_need_no_flags(tmp_path):
    sides = {"output_1": "a", "generator_1": "base", "output_2": "b", "generator_2": "new"}
    rows = [
        {"instruction": f"p{n}", **sides, "annotator": "gpt", "preference": preference}
        for n, preference in enumerate([1.0000002, 2, 1.93, 2.0, 1.5, 0, None, -1])
    ]
    (path := tmp_path / "annotations.json").write_text(json.dumps(rows))
    found = rank(path)
    assert counts(found) == [("new", "base", 3, 2, 1)]
    assert "Left out 2 rows" in repr(found)


def test_the_columns_that_were_read_are_always_named(table):
    found = rank(table("model,score,rater,note", [("x", 1, "p", ""), ("y", 2, "p", "")]))
    assert "system=model, rating=score, annotator=rater." in " ".join(repr(found).split())


@pytest.mark.parametrize(
    ("header", "message", "fields"),
    [
        ("system,rating,score,a,b", "'rating' or 'score'", {"rating": "rating"}),
        ("system,rating,a,model,b", "'system' or 'model'", {"system": "system"}),
        ("system,rating,rater,judge,b", "'rater' or 'judge'", {"annotator": ""}),
        ("system,rating,item,severity,b", "as mqm or as ratings", {"rating": "rating"}),
    ],
)
def test_ambiguous_columns_are_asked_about(table, header, message, fields):
    path = table(header, [("x", 2, 1, "minor", ""), ("y", 1, 2, "minor", "")])
    with pytest.raises(UserError, match=f"{message}.*--field"):
        rank(path)
    assert [each.name for each in rank(path, fields=fields).systems] == ["x", "y"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [("ratng=b", "Did you mean 'rating'"), ("rating=c", "Unknown column"), ("b", "its column")],
)
def test_a_bad_field_is_named(table, capsys, flag, message):
    assert main(["human", "rank", str(table("system,b", [("x", 1)])), "--field", flag]) == 2
    assert message in capsys.readouterr().err
