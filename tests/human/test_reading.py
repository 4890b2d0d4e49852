import json

import pytest
from pandas import read_csv

from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.human import rank

PAIRS = "model_a,model_b,winner"

SPANS = "system,seg_id,rater,category,severity"

ERRORS = [("x", 1, "p", "Style", "Major"), ("x", 1, "p", "Accuracy", "Minor")]


def test_an_error_cannot_drive_the_terminal(table, capsys):
    path = table(f"{PAIRS},trait", [("x", "y", "x", "\x1b[2J")])
    assert main(["human", "rank", str(path), "--trait=wit"]) == 2
    assert "Choices: \\x1b[2J." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("header", "rows", "options", "message"),
    [
        (PAIRS, [("x", "y", "x"), ("x", "y", "z")], {}, "line 3: the winner 'z' is neither"),
        (PAIRS, [("A", "B", "A"), ("B", "A", "A")], {}, "line 3: .* a side or a system"),
        (PAIRS, [("x", "", "x")], {}, "line 2 has no model_b"),
        (PAIRS, [], {}, "no judgments"),
        (PAIRS, [("x", "y", "")], {}, "No judgment can be used"),
        (PAIRS, [("x", "y", "x")], {"by": "domain"}, "Unknown column"),
        (PAIRS, [("x", "y", "x")], {"trait": "wit"}, "Unknown trait"),
        ("system,rating", [("x", 1), ("X", 2)], {}, "line 3: 'X' and 'x' may be one system"),
        ("system,rating", [("x", "1,000")], {}, "'1,000' is not a number"),
        (SPANS, ERRORS, {"weights": {"major": -5}}, "0 or more"),
        (SPANS, ERRORS, {"by": "category"}, "line 3: --by would split"),
        (SPANS, ERRORS, {"weights": {"Majr": 10}}, "Did you mean 'Major'"),
        (SPANS, [*ERRORS, ("y", 1, "q", "", "Minor")], {"cluster": "rater"}, "line 4: --cluster"),
        ("left,right", [("x", "y")], {}, "Pairs need model_a"),
    ],
)
def test_bad_input_is_named(table, header, rows, options, message):
    with pytest.raises(UserError, match=message):
        rank(table(header, rows), **options)


def test_a_workbook_in_a_folder_is_read(table, tmp_path):
    path = table("system,rating,item", [("x", 4.5, 1), ("y", 2, 1), ("x", 3, 2), ("y", 1, 2)])
    (tmp_path / "books").mkdir()
    read_csv(path).to_excel(tmp_path / "books" / "a.xlsx", index=False)
    assert rank(tmp_path / "books").systems == rank(path).systems


def test_half_a_character_in_a_judged_text_is_replaced(tmp_path):
    def ranked(ending):
        rows = [
            {"system": system, "rating": rating, "prompt": f"{item}{ending}", "text": ending}
            for item in range(3)
            for system, rating in (("x", item + 2), ("y", 1))
        ]
        path = tmp_path / "judgments.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)))
        return rank(path).systems

    assert ranked("\ud83d") == ranked("\ufffd")
