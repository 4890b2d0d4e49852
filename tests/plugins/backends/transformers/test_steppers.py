"""On each architecture, the backend agrees with a plain transformers forward pass."""

import copy
from unittest.mock import patch

import pytest
import torch

import tiny
from daemon_eval import Request

TEXTS = ("the old ship", " ".join(tiny.documents(1, 40)), "a")
LLAMA, WINDOW = tiny.SHAPES["llama"], {"head_dim": 8, "sliding_window": 4}
BOTH_KINDS = {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
MORE_SHAPES = {
    "gemma2": {**tiny.SHAPES["gemma2"], **WINDOW, "attn_logit_softcapping": 0.1},
    "gemma3_text": {**LLAMA, **WINDOW, **BOTH_KINDS},
    "gpt_oss": {**LLAMA, **WINDOW, **BOTH_KINDS, **EXPERTS},
    # This tells only its mask of the window, which is too long for the probe to reach.
    "phimoe": {**LLAMA, **EXPERTS, "sliding_window": 16},
    "qwen3_5_text": {
        **LLAMA,
        "head_dim": 16,
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
    },
    "lfm2": {**LLAMA, "layer_types": ["conv", "full_attention"]},
}
NOT_SHARING = {"bloom", "mamba", "phimoe", "qwen3_5_text", "lfm2"}


def model(architecture, **changes):
    with patch.dict(tiny.SHAPES, MORE_SHAPES):
        return tiny.model(architecture, **changes)


@pytest.fixture(scope="module", params=tiny.SHAPES | MORE_SHAPES)
def pair(request):
    module = model(request.param)
    return module, tiny.backend(module)


def test_windows_soft_caps_and_sinks_take_the_fast_path(pair):
    module, backend = pair
    assert backend.runner.shares_prompts == (module.config.model_type not in NOT_SHARING)


def test_sampling_prompts_of_mixed_length_keeps_their_log_probabilities(pair):
    module, backend = pair
    request = Request(20, count=3, temperature=0.7, stop_at_eos=False)
    for text, group in zip(TEXTS, backend.sample(tiny.prompts(*TEXTS), request), strict=True):
        for drawn in group:
            plain = tiny.plain_logprobs(
                module, tiny.shared_tokenizer().encode(text), drawn.token_ids
            )
            assert drawn.logprob == pytest.approx(tiny.total(plain, drawn.token_ids), abs=2e-3)
            plain[:, 2] = -torch.inf
            tempered = tiny.total((plain / 0.7).log_softmax(-1), drawn.token_ids)
            assert drawn.proposal_logprob == pytest.approx(tempered, abs=2e-3)


def test_texts_of_mixed_length_are_scored_exactly(pair):
    module, backend = pair
    texts = [" was built near the river", " and the road", " long winter morning in the town"]
    encode = tiny.shared_tokenizer().encode
    for prompt, text, got in zip(
        TEXTS, texts, backend.score(TEXTS, texts, Request(16)), strict=True
    ):
        plain = tiny.plain_logprobs(module, encode(prompt), encode(text))
        assert got.logprob == pytest.approx(tiny.total(plain, encode(text)), abs=2e-3)


def test_stepping_forks_and_drops_rows(pair):
    module, backend = pair
    stepper = backend.start(tiny.prompts(*TEXTS), Request(4, count=2))
    rows = [tiny.shared_tokenizer().encode(text) for text in TEXTS for _ in range(2)]
    device = stepper.logits.device
    for kept in ([5, 0, 0, 0, 2, 3, 3], [6, 1, 2], [2, 0], [1, 1, 0]):
        stepper.select(torch.tensor(kept, device=device))
        tokens = torch.arange(len(kept), device=device) + 10 * len(kept)
        stepper.step(tokens)
        rows = [[*rows[row], token] for row, token in zip(kept, tokens.tolist(), strict=True)]
    with torch.no_grad():
        plain = torch.stack([module(torch.tensor([row])).logits[0, -1] for row in rows])
    torch.testing.assert_close(stepper.logits.cpu(), plain, atol=1e-3, rtol=1e-3)


def test_a_step_beyond_the_requested_length_is_refused():
    stepper = tiny.backend(tiny.model()).start(tiny.prompts("the"), Request(1))
    tokens = stepper.logits.argmax(1)
    stepper.step(tokens)
    with pytest.raises(IndexError, match="room for 1 step"):
        stepper.step(tokens)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "opt", "mistral", *MORE_SHAPES])
def test_half_precision_keeps_the_true_logits(architecture, dtype):
    module = model(architecture, tie_word_embeddings=False)
    with torch.no_grad():
        module.lm_head.weight += 1  # This gives the logits a large offset, as GPT-2's have.
        plain = module(torch.tensor([tiny.shared_tokenizer().encode(TEXTS[0])])).logits[0, -1]
    logits = tiny.backend(module, dtype=dtype).start(tiny.prompts(TEXTS[0]), Request(1)).logits
    torch.testing.assert_close(logits[0].cpu(), plain, atol=0.3, rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_callers_model_is_left_as_it_was(dtype):
    module = tiny.model().train()
    before, layout = copy.deepcopy(module.state_dict()), repr(module)
    tiny.backend(module, dtype=dtype).sample(tiny.prompts("the"), Request(3))
    assert module.training and repr(module) == layout
    assert module.config._attn_implementation == "eager"
    assert all(weight.requires_grad for weight in module.parameters())
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
