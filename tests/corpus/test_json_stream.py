import json
import math
import tracemalloc

import pytest

from daemon_eval import UserError
from daemon_eval.corpus import json_stream, read_rows

LONG = "ab " * 400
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
        monkeypatch.setattr(json_stream, "_BLOCK_CHARACTERS", block)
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
    monkeypatch.setattr(json_stream, "_BLOCK_CHARACTERS", 10_000)
    (tmp_path / "a.json").write_text(json.dumps([LONG] * 4000))
    assert peak(lambda: all(read_rows(tmp_path / "a.json"))) < 4000 * len(LONG) / 10


def test_nan_and_half_a_character_read_as_python_writes_them(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"text": "cut \ud83d", "score": math.nan}]))
    (row,) = read_rows(tmp_path / "a.json")
    assert row["text"] == "cut \ud83d" and math.isnan(row["score"])
