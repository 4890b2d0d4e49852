"""Work units: reuse, damage, a shared folder, and running out of memory."""

import errno
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import toy
from daemon_eval import Model, Prompt, Text, TextMetric, UserError
from daemon_eval.harness.decoder_run import decode
from daemon_eval.runtime import batch_cache as work
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval.util import clock, progress

pytestmark = pytest.mark.filterwarnings("ignore:Out of memory")
ITEMS, SQUARES = list(range(10)), [n * n for n in range(10)]
PROMPTS = [Prompt(str(n), "p") for n in range(6)]


def squares(where, calls, size=4, during=lambda batch: None):
    def compute(batch):
        during(batch)
        calls.append(list(batch))
        return [n * n for n in batch]

    return where.map("squares", "squares", "inputs", ITEMS, lambda: size, compute)


@pytest.mark.parametrize("stored, times", [(False, 0), (True, 1)])
def test_texts_are_serialised_at_most_once_for_all_metrics(stored, times, tmp_path, monkeypatch):
    seen, plain = [], work.as_plain
    monkeypatch.setattr(work, "as_plain", lambda thing: seen.append(thing) or plain(thing))
    where, texts = BatchCache(tmp_path if stored else None), [Text("p", str(n)) for n in ITEMS]
    for metric in range(3):
        where.map("scores", "", metric, texts, lambda: 4, lambda b: [0.0] * len(b), reuse=True)
    assert seen == texts * times


def test_with_no_folder_equal_candidates_are_drawn_once(monkeypatch):
    context, calls, sample = toy.context(), [], toy.Toy.sample
    monkeypatch.setattr(toy.Toy, "sample", lambda *given: calls.append(1) or sample(*given))

    def draw(prompts, spec="sample"):
        return context.stored_samples("", list(map(replace, prompts)), context.decoder(spec), 4)

    assert draw(PROMPTS) == draw(PROMPTS) and len(calls) == 1
    assert draw(PROMPTS[1:]) == draw(PROMPTS)[1:] and len(calls) == 2
    assert draw(PROMPTS, "sample:temperature=9") != draw(PROMPTS)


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


def test_a_full_disk_costs_only_the_unit_being_written(tmp_path, monkeypatch):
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


def test_two_runs_on_one_folder_agree_on_the_plan_and_the_results(tmp_path):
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


def test_a_unit_counts_its_inner_units_once_even_if_they_were_stored(tmp_path, monkeypatch):
    ticks = [0.0]
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: ticks[0]))

    def spend(seconds):
        ticks[0] += seconds

    def outer(where):
        spend(1)
        with clock.stopped():
            spend(1000)
        squares(where, [], during=lambda _: spend(10))

    for name in ("computes the inner ones", "finds them", "finds them"):
        where = BatchCache(tmp_path)
        where.once("outer", name, lambda where=where: outer(where))
        assert where.seconds == pytest.approx(31)


def test_a_bar_appears_during_a_slow_first_batch_and_not_for_quick_work(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_WITHOUT_A_BAR", 600)
    squares(BatchCache(progress=True), [])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_SECONDS_WITHOUT_A_BAR", 0.2)

    def wait_for_the_bar(_):
        assert any(time.sleep(0.05) or "0/10" in capsys.readouterr().err for _ in range(400))

    squares(BatchCache(progress=True), [], size=10, during=wait_for_the_bar)


def cuda():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize("exhaust", [cuda, lambda: torch.empty(2**58), lambda: bytes(2**60)])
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


def cramped(rows, tried):
    @dataclass
    class Cramped(toy.Toy):
        def sample(self, prompts, request):
            tried.append(len(prompts) * request.count)
            return cuda() if tried[-1] > rows else super().sample(prompts, request)

    context = toy.context()
    return replace(context, backend_spec=context.registry.adopt("backend", Cramped))


def test_one_prompts_candidates_are_split_and_stay_the_same():
    tried, request = [], replace(toy.context().request, count=8)
    context, roomy = cramped(3, tried), toy.context().sample(PROMPTS, request)
    assert context.sample(PROMPTS, request) == roomy
    tried.clear()
    assert context.sample(PROMPTS, request) == roomy and max(tried) == 2


def test_a_row_that_does_not_fit_alone_is_one_clear_error():
    context = cramped(0, tried := [])
    with pytest.raises(UserError, match=r"^Out of memory, even for one row.*2\.00 GiB\)$"):
        context.stored_samples("", PROMPTS[:2], context.decoder("sample"), 4)
    assert tried == [8, 4, 2, 1]


def test_a_text_is_cut_whatever_was_sampled_before_it(tiny_folder):
    """Its three ids are within the limit. Without them it is read afresh, as more."""
    context = replace(toy.context(), model=Model(tiny_folder))
    drawn = context.sample(PROMPTS, context.request)
    long = max((each.text for (each,) in drawn), key=lambda text: text.count("c"))
    assert context.tokenizer.count([long])[0] > context.limit
    assert context.tokenizer.count([context.within_limits(long).text])[0] <= context.limit


def test_a_metric_takes_one_prompts_candidates_in_pieces():
    class Hungry(TextMetric):
        def score(self, texts, context):
            return cuda() if len(texts) > 3 else [text.continuation.count("a") for text in texts]

    context = toy.context()
    context.registry.adopt("metric", Hungry)
    (best,) = decode(context.decoder("best-of-n:metric=Hungry"), PROMPTS[:1], context)
    (drawn,) = context.sample(PROMPTS[:1], replace(context.request, count=8))
    assert best.text.count("a") == max(each.text.count("a") for each in drawn)
