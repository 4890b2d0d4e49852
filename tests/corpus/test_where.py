import pytest

from daemon_eval import UserError
from daemon_eval.corpus.where import matching, read_where

ROWS = [
    {"id": 0, "kind": "open", "year": 2020.0, "safe": True, "meta": {"tags": ["a", "b"]}},
    {"id": 1, "kind": "closed", "year": 2021, "safe": False, "meta": {"tags": ["b"]}},
    {"id": 2, "kind": "x, y", "year": "2020", "safe": "TRUE"},
    {"id": 3, "kind": None},
]


def kept(where):
    return [row["id"] for row in matching(ROWS, dict, read_where(where), "the data", [])]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("kind=open", [0]),
        (["Kind = open, closed"], [0, 1]),
        (["kind=open", "kind=closed"], [0, 1]),
        (["kind=open,closed", "year=2020"], [0]),
        ('kind="x, y"', [2]),
        ({"kind": "x, y"}, [2]),
        ({"year": [2020]}, [0, 2]),
        ("safe=true", [0, 2]),
        ("meta.tags=a", [0]),
        ("kind=", [3]),
    ],
)
def test_rows_are_picked(where, ids):
    assert kept(where) == ids


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("knid=open", "column 'knid'.*'id', 'kind', 'year'"),
        ("kind=open,clsoed", r"'clsoed'.*'open' \(1\), 'closed' \(1\)"),
        (["kind=open", "year=2021"], "no row of the data where kind is open and year is 2021"),
        ("kind", "not COLUMN=VALUE"),
        (3, "not COLUMN=VALUE"),
        ({"kind": []}, "no value"),
    ],
)
def test_a_condition_that_cannot_be_met_is_refused(where, message):
    with pytest.raises(UserError, match=message):
        kept(where)
