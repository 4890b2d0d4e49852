import pytest

from daemon_eval import UserError
from daemon_eval.corpus.fields import DataRow, find_field


def test_a_field_is_found_by_its_usual_name_or_its_path():
    row = DataRow(
        {"Prefix Text": "a", "a.b": "b", "out": [{"0": "c"}], "gap": float("nan")}, "here"
    )
    assert find_field(row, "prompt").text(row) == "a"
    paths = ["prefix-text", "a.b", "out.0.0", "gap"]
    assert [find_field(row, "text", path).text(row) for path in paths] == ["a", "b", "c", ""]
    with pytest.raises(UserError, match="here: 'out' holds a list"):
        find_field(row, "text", "out").text(row)
    with pytest.raises(UserError, match=r"no field 'out\.1'.*'Prefix Text', 'a\.b'.*text-field"):
        find_field(row, "text", "out.1")


def test_rival_usual_names_are_not_guessed_between():
    row = DataRow({"completion": "a", "response": "b"}, "here")
    with pytest.raises(UserError, match="'completion' or 'response'"):
        find_field(row, "reference")
    assert find_field(DataRow({**row, "Reference": "c"}, "here"), "reference").path == (
        "Reference",
    )
