"""The searches and rerankers agree with transformers, or with a slow and obvious version."""

from dataclasses import replace

import numpy as np
import pytest
import sacrebleu
import torch

import daemon_eval
import slow
import tiny
from daemon_eval import Model, Request, Text, UserError
from daemon_eval.runtime.context import RunContext

PROMPTS = tiny.prompts("the old ship", "a", tiny.documents(1, 40)[0], "good morning", "our town")
ENCODED = [tiny.shared_tokenizer().encode(prompt.text) for prompt in PROMPTS]
STEPS, EOS = 10, 2


def eager_to_end(architecture):
    module = tiny.model(architecture, tie_word_embeddings=False)
    with torch.no_grad():
        head = module.get_output_embeddings().weight
        likely = module(torch.tensor([ENCODED[2]])).logits[0].argmax(1).mode().values
        head[EOS] = 1.6 * head[likely]
    return module


def context_for(module, may_end):
    request = Request(STEPS, stop_at_eos=may_end)
    return RunContext(
        Model((module, tiny.shared_tokenizer())), request, "transformers:dtype=float32"
    )


def decode(spec, context):
    return [list(each.token_ids) for each in context.decoder(spec).generate(PROMPTS, context)]


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "mistral"])
@pytest.mark.parametrize(
    ("may_end", "penalty"), [(False, 1.0), (True, 1.0), (True, 0.0), (True, 2.0)]
)
def test_beam_is_that_of_generate(architecture, may_end, penalty):
    module, expected = eager_to_end(architecture), []
    for ids in ENCODED:
        options = {"max_new_tokens": STEPS, "min_new_tokens": 0 if may_end else STEPS}
        found = module.generate(torch.tensor([ids]), num_beams=4, length_penalty=penalty, **options)
        expected.append([token for token in found[0, len(ids) :].tolist() if token != EOS])
    assert (
        decode(f"beam:beams=4,length-penalty={penalty}", context_for(module, may_end)) == expected
    )
    assert penalty > 1 or (min(map(len, expected)) < STEPS) == may_end


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "opt", "mistral"])
@pytest.mark.parametrize("may_end", [False, True])
def test_contrastive_search_is_the_one_prompt_loop(architecture, may_end):
    module = eager_to_end(architecture)
    context = context_for(module, may_end)
    expected = [slow.contrastive_search(module, ids, STEPS, EOS, may_end) for ids in ENCODED]
    assert decode("contrastive-search", context) == expected != decode("greedy", context)
    assert decode("contrastive-search:alpha=0", context) == decode("greedy", context)


@pytest.mark.parametrize("whole_prompt", [False, True])
def test_contrastive_decoding_is_the_one_prompt_loop(tiny_folder, whole_prompt):
    expert, amateur = tiny.model("llama"), tiny.model()
    expected = [
        slow.contrastive_decoding(expert, amateur, ids, STEPS, EOS, whole_prompt) for ids in ENCODED
    ]
    spec = f"contrastive-decoding:amateur={tiny_folder},whole-prompt={whole_prompt}"
    assert decode(spec, context_for(expert, may_end=False)) == expected


def test_with_one_plausible_token_contrastive_decoding_is_greedy_to_its_end(tiny_folder):
    context = context_for(eager_to_end("llama"), may_end=True)
    spec = f"contrastive-decoding:amateur={tiny_folder},alpha=1"
    assert decode(spec, context) == decode("greedy", context)


def test_an_amateur_with_another_vocabulary_is_refused(tiny_folder):
    context = RunContext(Model((tiny.model(), tiny.tokenizer(sentencepiece=True))), Request(4))
    with pytest.raises(UserError, match="another vocabulary"):
        context.decoder(f"contrastive-decoding:amateur={tiny_folder}").check(context)


def test_the_model_is_refused_as_its_own_amateur(tiny_folder):
    context = tiny.context(tiny_folder)
    with pytest.raises(UserError, match="the model itself"):
        context.decoder(f"contrastive-decoding:amateur={tiny_folder}").check(context)


def test_equal_tokens_get_equal_entropy_from_a_search_and_a_sampler(small):
    small |= {"decoders": ["greedy", "contrastive-search:alpha=0", "beam:beams=1"], "seeds": 2}
    rows = daemon_eval.run(**small).rows[1:]
    greedy, *searches = (row.metrics["exp-entropy"].value for row in rows)
    assert searches == pytest.approx([greedy] * 2, rel=1e-4)
    assert {row.texts for row in rows} == {12}  # no seed changes them, so each ran once


@pytest.fixture(scope="module")
def drawn(encoder_folder):
    context = context_for(tiny.model(), may_end=False)
    context.registry.models = {"encoder": encoder_folder}
    return context, context.sample(PROMPTS, replace(context.request, count=5))


@pytest.mark.parametrize(("prefer", "pick"), [("", max), (",prefer=higher", min)])
def test_best_of_n_on_entropy_takes_the_likeliest(drawn, prefer, pick):
    context, groups = drawn
    expected = [pick(group, key=lambda each: each.logprob).token_ids for group in groups]
    assert decode(f"best-of-n:metric=exp-entropy,candidates=5{prefer}", context) == expected


@pytest.mark.parametrize("utility", ["chrf", "cosine"])
def test_mbr_takes_the_candidate_most_like_the_others(drawn, utility):
    context, groups = drawn

    def alike(own, other):
        if utility == "chrf":
            return sacrebleu.sentence_chrf(own.text, [other.text]).score
        return context.metric("coherence").score([Text(own.text, other.text)], context)[0]

    expected = [
        group[np.argmax([sum(alike(a, b) for b in group if b is not a) for a in group])].token_ids
        for group in groups
    ]
    assert decode(f"mbr:utility={utility},candidates=5", context) == expected
