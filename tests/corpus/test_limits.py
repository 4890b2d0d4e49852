import gzip

import pyarrow.parquet
import pytest

from daemon_eval import Spec, UserError
from daemon_eval.corpus import read_rows
from daemon_eval.harness.settings import complete
from daemon_eval.util import limits

LONG = "ab " * 400


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", f'"a"\n"{LONG}"\n'),
        ("a.json", f'["a",\n"{LONG}"]'),
        ("a.csv", f"text\n{LONG}\n"),
    ],
    ids=["jsonl", "json", "csv"],
)
def test_a_row_that_is_too_long_is_named(tmp_path, monkeypatch, name, content):
    (tmp_path / name).write_text(content)
    assert list(read_rows(tmp_path / name))[-1] == {"text": LONG}
    monkeypatch.setattr(limits, "LONGEST_ROW", 1000)
    with pytest.raises(UserError, match=f"{name}, line 2 is over the limit of 1,000 characters"):
        list(read_rows(tmp_path / name))


def test_a_parquet_row_that_is_too_long_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_ROW", 1000)
    table = pyarrow.table({"text": ["é" * 900] * 1030 + [LONG]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(UserError, match="row 1031 is over the limit of 1,000 characters"):
        list(read_rows(tmp_path / "a.parquet"))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_json_nests_up_to_the_limit(tmp_path, name):
    def read(levels):
        inner = "[" * (levels - 1) + "]" * (levels - 1)
        (tmp_path / name).write_text(f'{{"text": "a", "deep": {inner}}}')
        return list(read_rows(tmp_path / name))

    assert len(read(200)) == 1
    for levels in (201, 100_000):
        with pytest.raises(UserError, match="1 is nested too deeply: the limit is 200"):
            read(levels)


def test_a_gzip_bomb_is_refused_and_rows_that_all_but_repeat_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1000)
    monkeypatch.setattr(limits, "LONGEST_ROW", 10**9)
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(b" " * 10**7) * 1000)
    with pytest.raises(UserError, match="over 500 times its size"):
        list(read_rows(path))
    path.write_bytes(gzip.compress("".join(f'"{n} {LONG}"\n' for n in range(9000)).encode()))
    assert len(list(read_rows(path))) == 9000


def test_counts_and_specs_have_limits():
    with pytest.raises(UserError, match="from 1 to 10,000,000"):
        complete({"eval_size": 10**30})
    with pytest.raises(UserError, match=r"limit is 1,000.*--seed\."):
        complete({"seeds": 20240101})
    assert Spec.parse("x:a=" + "[" * 32 + "]" * 32).name == "x"
    with pytest.raises(UserError, match="nested over 32 deep"):
        Spec.parse("x:a=" + "[" * 10**6 + "]" * 10**6)
