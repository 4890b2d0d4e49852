"""Sampling and scoring through the run's context: reuse, limits and running out of memory."""

from dataclasses import dataclass, replace

import pytest
import torch

import toy
from daemon_eval import Model, Prompt, TextMetric, UserError
from daemon_eval.harness.decoder_run import decode

pytestmark = pytest.mark.filterwarnings("ignore:Out of memory")
PROMPTS = [Prompt(str(n), "p") for n in range(6)]


def test_with_no_folder_equal_candidates_are_drawn_once(monkeypatch):
    context, calls, sample = toy.context(), [], toy.Toy.sample
    monkeypatch.setattr(toy.Toy, "sample", lambda *given: calls.append(1) or sample(*given))

    def draw(prompts, spec="sample"):
        return context.stored_samples("", list(map(replace, prompts)), context.decoder(spec), 4)

    assert draw(PROMPTS) == draw(PROMPTS) and len(calls) == 1
    assert draw(PROMPTS[1:]) == draw(PROMPTS)[1:] and len(calls) == 2
    assert draw(PROMPTS, "sample:temperature=9") != draw(PROMPTS)


def run_out_of_memory():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def context_with_room_for(rows, tried):
    @dataclass
    class Limited(toy.Toy):
        def sample(self, prompts, request):
            tried.append(len(prompts) * request.count)
            return run_out_of_memory() if tried[-1] > rows else super().sample(prompts, request)

    context = toy.context()
    return replace(context, backend_spec=context.registry.adopt("backend", Limited))


def test_one_prompts_candidates_are_split_and_stay_the_same():
    tried, request = [], replace(toy.context().request, count=8)
    context, unsplit = context_with_room_for(3, tried), toy.context().sample(PROMPTS, request)
    assert context.sample(PROMPTS, request) == unsplit
    tried.clear()
    assert context.sample(PROMPTS, request) == unsplit and max(tried) == 2


def test_a_row_that_does_not_fit_alone_is_one_clear_error():
    context = context_with_room_for(0, tried := [])
    with pytest.raises(UserError, match=r"^Out of memory, even for one row.*2\.00 GiB\)$"):
        context.stored_samples("", PROMPTS[:2], context.decoder("sample"), 4)
    assert tried == [8, 4, 2, 1]


def test_a_text_is_cut_whatever_was_sampled_before_it(tiny_folder):
    """A text's three ids are within the limit, but without them it is encoded as more."""
    context = replace(toy.context(), model=Model(tiny_folder))
    drawn = context.sample(PROMPTS, context.request)
    long = max((each.text for (each,) in drawn), key=lambda text: text.count("c"))
    assert context.tokenizer.count([long])[0] > context.limit
    assert context.tokenizer.count([context.within_limits(long).text])[0] <= context.limit


def test_a_metric_takes_one_prompts_candidates_in_pieces():
    class Hungry(TextMetric):
        def score(self, texts, context):
            return (
                run_out_of_memory()
                if len(texts) > 3
                else [text.continuation.count("a") for text in texts]
            )

    context = toy.context()
    context.registry.adopt("metric", Hungry)
    (best,) = decode(context.decoder("best-of-n:metric=Hungry"), PROMPTS[:1], context)
    (drawn,) = context.sample(PROMPTS[:1], replace(context.request, count=8))
    assert best.text.count("a") == max(each.text.count("a") for each in drawn)
