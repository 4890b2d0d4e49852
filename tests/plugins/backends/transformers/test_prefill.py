"""Prompts are read with no padding, their prefix once, and a batch once for a whole table."""

import gc
import weakref
from dataclasses import replace

import pytest
import torch

import tiny
from daemon_eval import Model, Request

PREFIX = list(range(10, 20))
PROMPTS = [[*PREFIX, *range(30, 30 + extra)] for extra in (7, 1, 25, 3, 3)]
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 16,
}


def tokens_of_each_pass(runner):
    passes = []
    runner.module.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0].numel()))
    return passes


def assert_exact(runner, module, prompts):
    stepper = runner.start(prompts, 1, 1)
    after_prompts = stepper.logits.cpu()
    stepper.step(torch.full((len(prompts),), 5, device=runner.device))
    with torch.no_grad():
        plain = torch.stack([module(torch.tensor([[*ids, 5]])).logits[0, -2:] for ids in prompts])
    ours = torch.stack([after_prompts, stepper.logits.cpu()], 1)
    torch.testing.assert_close(ours, plain, atol=1e-3, rtol=0)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "mistral"])
def test_each_token_is_read_once_in_passes_of_limited_size(architecture):
    module = tiny.model(architecture)
    runner = tiny.backend(module, device="cpu").runner
    runner.reader.tokens_per_pass, passes = 8, tokens_of_each_pass(runner)
    assert_exact(runner, module, PROMPTS)
    assert passes == [len(PREFIX), 7, 1, 25, 3 + 3, len(PROMPTS)]


@pytest.mark.parametrize("prompts", [[PREFIX] * 2, [PREFIX, PREFIX[:1]], [PREFIX[:4], PREFIX]])
def test_a_prompt_may_be_the_start_of_another(prompts):
    module = tiny.model("llama")
    assert_exact(tiny.backend(module).runner, module, prompts)


def test_long_rope_follows_each_prompts_own_length():
    module = tiny.model("llama", rope_parameters=LONG_ROPE)
    runner = tiny.backend(module, device="cpu").runner
    assert runner.shares_prompts
    assert_exact(runner, module, PROMPTS)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_later_row_skips_the_prompts_and_gets_the_same_figures(dtype):
    backend = tiny.backend(tiny.model("llama"), dtype=dtype, device="cpu")
    prompts = tiny.prompts(*(f"the old {text}" for text in tiny.documents(6, 9)))
    backend.sample(prompts, Request(20, count=2, bias={2: 3.0}))  # Its rows end, and are dropped.
    passes, request = tokens_of_each_pass(backend.runner), Request(4, stop_at_eos=False)
    assert backend.sample(prompts, request) == replace(backend).sample(prompts, request)
    assert passes == [len(prompts)] * 3


def test_a_nan_stays_in_its_own_prompt():
    module = tiny.model("llama", tie_word_embeddings=False)
    module.get_input_embeddings().weight.data[54] = torch.nan
    logits = tiny.backend(module).runner.start(PROMPTS, 1, 1).logits
    assert logits.isnan().any(1).tolist() == [54 in ids for ids in PROMPTS]


def test_changes_to_weights_that_are_not_packed_are_followed(monkeypatch):
    monkeypatch.setattr(Model, "has_adapter", True)
    module = tiny.model("llama")
    runner = tiny.backend(module, device="cpu").runner
    runner.start(PROMPTS, 1, 1)
    module.model.layers[0].self_attn.v_proj.weight.data *= 2
    assert_exact(runner, module, PROMPTS)


def test_a_backend_is_freed_as_soon_as_it_is_dropped():
    backend = tiny.backend(tiny.model("llama"), device="cpu")
    gc.disable()
    try:
        backend.sample(tiny.prompts("the old ship"), Request(2))
        reader = weakref.ref(backend.runner.reader)
        del backend
        assert reader() is None
    finally:
        gc.enable()


def test_a_sliding_window_keeps_only_its_own_tokens():
    runner = tiny.backend(tiny.model("mistral", num_key_value_heads=1)).runner
    for layer in runner.reader.read(PROMPTS[2:3]).layers.values():
        assert layer.keys.shape[2] == 4
        assert layer.keys.untyped_storage().nbytes() == layer.keys.nbytes
