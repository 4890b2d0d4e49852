import gzip
import json
import tracemalloc

import pyarrow.parquet
import pytest

from daemon_eval import Document, Pair, Spec, UserError
from daemon_eval.corpus import json_rows
from daemon_eval.corpus import reservoir as half
from daemon_eval.corpus.partitioner import CorpusPartitioner
from daemon_eval.corpus.rows import read_rows
from daemon_eval.harness.settings import complete
from daemon_eval.util import limits
from daemon_eval.util.digest import digest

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


def test_counts_and_specs():
    with pytest.raises(UserError, match="from 1 to 10,000,000"):
        complete({"eval_size": 10**30})
    with pytest.raises(UserError, match=r"limit is 1,000.*--seed\."):
        complete({"seeds": 20240101})
    assert Spec.parse("x:a=" + "[" * 32 + "]" * 32).name == "x"
    with pytest.raises(UserError, match="nested over 32 deep"):
        Spec.parse("x:a=" + "[" * 10**6 + "]" * 10**6)


ROWS = [{"text": 'é\n"🙂\\', "n": [-1.5e-7, None, True, -float("inf")]}, {"text": "b" * 50}] * 3


@pytest.mark.parametrize("indent", [None, 1])
def test_json_reads_the_same_wherever_a_block_ends(tmp_path, monkeypatch, indent):
    whole, broken, written = (
        tmp_path / "a.json",
        tmp_path / "b.json",
        json.dumps(ROWS, indent=indent),
    )
    whole.write_text(written)
    broken.write_text("nul,".join(written.rsplit("null,", 1)))
    with pytest.raises(json.JSONDecodeError) as fault:
        json.loads(broken.read_text())
    for block in range(1, 100):
        monkeypatch.setattr(json_rows, "_BLOCK", block)
        assert list(read_rows(whole)) == ROWS
        with pytest.raises(UserError, match=rf"line {fault.value.lineno} .* {fault.value.colno}\)"):
            list(read_rows(broken))


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_json_list_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "_BLOCK", 10_000)
    (tmp_path / "a.json").write_text(json.dumps([LONG] * 2000))
    assert peak(lambda: all(read_rows(tmp_path / "a.json"))) < 2000 * len(LONG) / 10


def test_a_few_vast_documents_are_held_in_part_from_start_to_end(monkeypatch):
    monkeypatch.setattr(half, "HELD_CHARACTERS", 50_000)
    rows = (Document(str(n), document=f"source {n % 3}") for n in range(6000))
    (held, _) = CorpusPartitioner(rows, 8, halve=False).halves
    assert held.is_sampled and len(held.entries) == 3
    assert sum(len(entry.rows) for entry in held.entries) <= 100
    for entry in held.entries:
        assert {int(row.text) // 600 for row in entry.rows} == set(range(10))


def test_documents_that_are_not_held_are_still_known(monkeypatch):
    monkeypatch.setattr(half, "HELD_CHARACTERS", 1000)
    pairs = [Pair(f"Prompt {n % 500}", f" {n}{LONG}") for n in range(1000)]
    (fitting, _) = CorpusPartitioner(pairs, 8, halve=False).halves
    assert (fitting.count, len(fitting.entries)) == (500, 8)
    others = [Pair("Prompt 7", " new"), Pair(pairs[9].prompt, pairs[9].reference, {}, "a")]
    entries = CorpusPartitioner([*others, Pair("New", " new")], 8, halve=False).halves[0].entries
    assert [entry.position for entry in entries if not fitting.has_copy_of(entry)] == [2]


def test_halves_turns_and_ids_stay_those_that_saved_fits_rely_on():
    halves = CorpusPartitioner([Document(f"text {n}") for n in range(40)], 8, halve=True).halves
    turns = sorted(range(40), key=digest)
    for side, own in enumerate(halves):
        dealt = [n for n in turns if (n + int(digest("half", n // 2), 16)) % 2 == side]
        assert [entry.id for entry in own.entries] == [digest(f"text {n}") for n in dealt]
