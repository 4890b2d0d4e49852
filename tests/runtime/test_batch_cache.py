"""Cached batches: reuse, damage, a shared folder, and running out of memory."""

import errno
import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import toy
from daemon_eval import Text, UserError
from daemon_eval.runtime import batch_cache
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.util import clock, progress

pytestmark = pytest.mark.filterwarnings("ignore:Out of memory")
ITEMS, SQUARES = list(range(10)), [n * n for n in range(10)]


def squares(cache, calls, size=4, during=lambda batch: None):
    def compute(batch):
        during(batch)
        calls.append(list(batch))
        return [n * n for n in batch]

    return cache.map("squares", "squares", "inputs", ITEMS, lambda: size, compute)


@pytest.mark.parametrize("stored, times", [(False, 0), (True, 1)])
def test_texts_are_serialised_at_most_once_for_all_metrics(stored, times, tmp_path, monkeypatch):
    seen, plain = [], batch_cache.as_plain
    monkeypatch.setattr(batch_cache, "as_plain", lambda thing: seen.append(thing) or plain(thing))
    cache, texts = BatchCache(tmp_path if stored else None), [Text("p", str(n)) for n in ITEMS]
    for metric in range(3):
        cache.map("scores", "", metric, texts, lambda: 4, lambda b: [0.0] * len(b), reuse=True)
    assert seen == texts * times


@pytest.mark.parametrize(
    "damage", [b"", b'{"seconds": 0.1, "res', b"\0\xff\xfe", b"[]", b'{"seconds":0.1,"result":[1]}']
)
def test_a_damaged_file_is_made_again(damage, tmp_path):
    squares(BatchCache(tmp_path), [])
    for folder, redone in [("squares", 1), ("plan", 0), (".", 0)]:
        path, calls = min((tmp_path / "units" / folder).glob("*.json")), []
        path.write_bytes(damage)
        assert squares(BatchCache(tmp_path), calls) == SQUARES
        assert len(calls) == redone and path.read_bytes() != damage


def test_a_full_disk_costs_only_the_batch_being_written(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill(batch):
        if 4 in batch:
            monkeypatch.setattr(Path, "replace", full)

    with pytest.raises(UserError, match="No space left"):
        squares(BatchCache(tmp_path), [], during=fill)
    monkeypatch.undo()
    assert not list(tmp_path.rglob(".*"))
    assert squares(BatchCache(tmp_path), calls := []) == SQUARES and calls == [
        ITEMS[4:8],
        ITEMS[8:],
    ]


def test_two_runs_on_one_folder_agree_on_the_batch_size_and_the_results(tmp_path):
    def run(name, size, compute=None):
        return BatchCache(tmp_path).map(
            "s", "", "", ITEMS, size, compute or (lambda b: [name] * len(b))
        )

    def overtaken():
        assert run("other", lambda: 3) == ["other"] * 10
        min((tmp_path / "units" / "s").iterdir()).unlink()
        return 5

    assert (
        run("own", overtaken, lambda b: run("other", None) and ["own"] * len(b)) == ["other"] * 10
    )
    assert len([json.loads(path.read_text()) for path in tmp_path.glob("units/s/*")]) == 4


def test_nested_work_is_timed_once_even_if_it_was_stored(tmp_path, monkeypatch):
    ticks = [0.0]
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: ticks[0]))

    def spend(seconds):
        ticks[0] += seconds

    def outer(cache):
        spend(1)
        with clock.stopped():
            spend(1000)
        squares(cache, [], during=lambda _: spend(10))

    for name in ("computes the inner ones", "finds them", "finds them"):
        cache = BatchCache(tmp_path)
        cache.once("outer", name, lambda cache=cache: outer(cache))
        assert cache.seconds == pytest.approx(31)


def test_a_bar_appears_during_a_slow_first_batch_and_not_for_quick_work(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_WITHOUT_A_BAR", 600)
    squares(BatchCache(progress=True), [])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_SECONDS_WITHOUT_A_BAR", 0.2)

    def wait_for_the_bar(_):
        assert any(time.sleep(0.05) or "0/10" in capsys.readouterr().err for _ in range(400))

    squares(BatchCache(progress=True), [], size=10, during=wait_for_the_bar)


def exhaust_cuda():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize(
    "exhaust", [exhaust_cuda, lambda: torch.empty(2**58), lambda: bytes(2**60)]
)
def test_out_of_memory_shrinks_the_batch_once(exhaust, tmp_path):
    tried, plugin = [], toy.context().backend

    def limited(batch):
        tried.append(len(batch))
        with plugin.blamed("to work"):
            return len(batch) > 2 and exhaust()

    with pytest.warns(UserWarning, match="smaller batches"):
        assert squares(BatchCache(tmp_path), [], during=limited) == SQUARES
    assert tried == [4, 2, 2, 2, 2, 2]
    assert squares(BatchCache(tmp_path), calls := []) == SQUARES and not calls


def test_another_error_is_not_tried_again():
    with pytest.raises(RuntimeError, match="size"):
        squares(
            BatchCache(), [], during=lambda batch: len(batch) > 1 and torch.ones(2) @ torch.ones(3)
        )
