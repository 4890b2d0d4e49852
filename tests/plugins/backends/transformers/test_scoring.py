"""A text is scored in sliding windows past the end of the model's context."""

import math

import pytest
import torch
import transformers

import daemon_eval
import tiny
from daemon_eval import Request, UserError

CONTEXT = 16


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize(("before", "length"), [(3, 13), (3, 14), (40, 5), (16, 1), (5, 50)])
def test_each_token_is_read_once_with_half_a_context_or_more(before, length, bos):
    module, tokenizer = tiny.model(n_positions=CONTEXT), tiny.tokenizer(bos=bos)
    prompt, text = tiny.documents(1, before)[0], " " + tiny.documents(1, length, seed=1)[0]
    context, ids = tokenizer.encode(prompt), tokenizer.encode(text, add_special_tokens=False)
    backend, request = tiny.backend(module, tokenizer), Request(4, stop_at_eos=False)
    short, found = backend.score(["a", prompt], [" road", text], request)
    assert found.token_ids == ids
    assert short.logprob == pytest.approx(backend.score(["a"], [" road"], request)[0].logprob, 1e-5)

    whole, expected = context + ids, 0
    for at in range(len(context), len(whole)):
        end = max(CONTEXT, len(context) - 1 + CONTEXT // 2)
        while end < at:
            end += CONTEXT // 2
        start = max(0, min(end, len(whole)) - CONTEXT)
        seen = whole[:bos] + whole[start + bos : at]
        assert len(seen) - bos >= min(at - bos, CONTEXT // 2)
        logits = module(torch.tensor([seen])).logits[0, -1].detach()
        expected += float(logits.log_softmax(0)[whole[at]])
    assert found.logprob == pytest.approx(expected, abs=1e-3)


def by_place(step):
    return step.logits * (1 + step.written / 50) + (step.history[:, -1:] % 3) * step.log_ratios


def test_sampling_rules_reach_across_windows():
    """A model with no layers and no positions reads a text alike in any window."""
    modules = [tiny.model(n_layer=0, n_positions=size) for size in (CONTEXT, 128)]
    for module in modules:
        module.transformer.wpe.weight.data.zero_()
    modules[0].transformer.wte.weight.data = modules[1].transformer.wte.weight.data
    request = Request(100)
    penalty = (lambda: transformers.RepetitionPenaltyLogitsProcessor(2.0),)
    under = [request, Request(100, tilt=by_place), Request(100, processors=penalty)]
    text = " " + ". ".join(tiny.documents(8, 5))
    windowed, whole = (tiny.backend(m).score(["a"], [text], request, under)[0] for m in modules)
    assert windowed.ended and len(set(whole.under)) == 3
    assert windowed.under == pytest.approx(whole.under, abs=1e-3)


def test_exp_entropy_reads_a_prompt_and_a_text_that_each_fill_the_context(tiny_folder):
    long = tiny.documents(12, 150)
    texts = [f" {text}" for text in long[6:]]
    results = daemon_eval.score(texts, long[:6], model=tiny_folder, metrics=["exp-entropy"])
    scored = tiny.context(tiny_folder).backend.score(long[:6], texts, Request(200))
    assert [len(each.token_ids) for each in scored] == [150] * 6
    mean = -sum(each.logprob for each in scored) / 900
    assert results["texts"].metrics["exp-entropy"].value == pytest.approx(math.exp(mean), 0.01)
    with pytest.raises(UserError, match="context of 128"):
        daemon_eval.generate(long[0], model=tiny_folder, decoder="greedy")
