"""Captured steps agree with uncaptured ones. The other tests here also use a GPU if they can."""

import copy
import statistics
import sys
from dataclasses import replace

import pytest
import torch
import transformers

import tiny
from daemon_eval import Model, Request, UserError
from daemon_eval_plugins.backends.transformers import Transformers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PROMPTS = tiny.prompts("the old ship", tiny.documents(1, 70)[0], "a")
MODELS = {
    "gpt2": ("gpt2", {"n_embd": 48}),
    "llama": ("llama", {}),
    "opt": ("opt", {}),
    "parallel residuals": ("gpt_neox", {}),
    "norms with no weights": ("opt", {"layer_norm_elementwise_affine": False}),
    "heads of 80, in threes": ("qwen3", {"head_dim": 80, "num_attention_heads": 6}),
    "heads of 128, one key": ("llama", {"head_dim": 128, "num_key_value_heads": 1}),
    "heads of 256": ("llama", {"head_dim": 256}),
    "a short window": ("mistral", {}),
    "a window and a soft cap": ("gemma2", {"sliding_window": 20, "attn_logit_softcapping": 0.1}),
}
PENALTIES = {"repetition_penalty": 1.2, "presence_penalty": 0.5, "frequency_penalty": 0.2}
STACKS = [
    {**PENALTIES, "order": "llama.cpp", "dry": 0.8, "top_k": 40, "xtc": 0.5, "temperature": 0.8},
    {"no_repeat_ngram": 2, "top_n_sigma": 2.0, "top_h": 0.9, "p_less": True},
    {"mirostat": 3.0},
]


def uncaptured(backend):
    twin = replace(backend)
    twin.runner.graphs = None
    return twin


def experts(monkeypatch):
    monkeypatch.setitem(tiny.SHAPES, "mixtral", tiny.SHAPES["llama"])
    return tiny.model("mixtral", num_local_experts=4)


def token_ids(backend, request):
    return [[each.token_ids for each in group] for group in backend.sample(PROMPTS, request)]


@pytest.fixture(scope="module")
def backend():
    pytest.importorskip("triton")
    return tiny.backend(tiny.model("llama"))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-4), ("float16", 0.01), ("bfloat16", 0.08)]
)
@pytest.mark.parametrize("name", MODELS)
def test_captured_steps_give_the_float32_logits_as_rows_fork_and_drop(name, dtype, tolerance):
    pytest.importorskip("triton")
    architecture, changes = MODELS[name]
    module = tiny.model(architecture, **changes)
    for weight in module.parameters():
        if weight.dim() == 1:  # Norms and biases start as ones and zeros.
            weight.data += 0.2 * torch.randn_like(weight)
    captured, exact = tiny.backend(module, dtype=dtype), uncaptured(tiny.backend(module))
    assert captured.runner.graphs is not None
    ours, theirs = (each.start(PROMPTS, Request(50, count=2)) for each in (captured, exact))
    for rows in (6, 40, 70, 33, 1):
        kept = torch.randint(len(ours.logits), (rows,), device="cuda")
        script = torch.randint(200, (10, rows), device="cuda")
        for stepper in (ours, theirs):
            stepper.select(kept)
            for tokens in script:
                stepper.step(tokens)
        assert (ours.logits - theirs.logits).norm() < tolerance * theirs.logits.norm()


def penalty():
    return transformers.RepetitionPenaltyLogitsProcessor(2.0)


@pytest.mark.parametrize(
    "rule",
    [
        *({}, {"top_p": 0.9}, {"bias": {2: 4.0}}, {"stops": ("e", "a")}),
        *({"processors": (penalty,)}, *STACKS),
    ],
)
def test_capture_leaves_the_draws_alone(backend, rule):
    request = Request(20, count=15, **rule)
    ours, theirs = (each.sample(PROMPTS, request) for each in (backend, uncaptured(backend)))
    for group, expected in zip(ours, theirs, strict=True):
        assert [each.text for each in group] == [each.text for each in expected]
        assert [c.logprob for c in group] == pytest.approx([c.logprob for c in expected], abs=1e-3)


@pytest.mark.parametrize("rule", [{}, {"top_k": 5, "top_p": 0.9, "typical_p": 0.9}, *STACKS])
def test_the_host_does_not_wait_at_each_step(backend, rule):
    def waits(steps):
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with pytest.warns(UserWarning, match="synchronizing") as caught:
                backend.sample(PROMPTS, Request(steps, stop_at_eos=False, **rule))
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return len(caught)

    waits(2)
    assert waits(40) == waits(4)


@pytest.mark.parametrize("rule", STACKS)
def test_a_stack_draws_with_the_probabilities_that_the_cpu_gives(backend, rule):
    request, cpu = (
        Request(12, stop_at_eos=False, **rule),
        tiny.backend(tiny.model("llama"), device="cpu"),
    )
    drawn = [only for (only,) in backend.sample(PROMPTS, request)]
    inputs = [prompt.text for prompt in PROMPTS], [each.token_ids for each in drawn]
    for scorer in (backend, cpu):
        scored = [each.under[0] for each in scorer.score(*inputs, request, [request])]
        assert scored == pytest.approx([each.proposal_logprob for each in drawn], abs=5e-3)


def test_a_gpu_older_than_hopper_launches_kernels_in_turn(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(f"{Transformers.__module__}.layer_norm._can_overlap", lambda _: False)
    older = tiny.backend(tiny.model())
    assert older.runner.graphs is not None
    assert token_ids(older, Request(20)) == token_ids(uncaptured(older), Request(20))


def test_a_graph_captured_in_inference_mode_works_outside_it(backend):
    fresh = replace(backend)
    with torch.inference_mode():
        inside = token_ids(fresh, Request(8))
    assert fresh.runner.graphs is not None
    assert token_ids(fresh, Request(8)) == inside


@pytest.mark.parametrize("stored", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("architecture", [*tiny.SHAPES, "experts"])
def test_a_saved_model_samples_rightly_by_default(architecture, stored, tmp_path, monkeypatch):
    module = experts(monkeypatch) if architecture == "experts" else tiny.model(architecture)
    copy.deepcopy(module).to(stored).save_pretrained(tmp_path)
    tiny.shared_tokenizer().save_pretrained(tmp_path)
    default = Transformers(Model(tmp_path))
    assert default.runner.device.type == "cuda"
    errors = []
    for prompt, group in zip(PROMPTS, default.sample(PROMPTS, Request(16, count=4)), strict=True):
        context = tiny.shared_tokenizer().encode(prompt.text)
        for each in group:
            plain = tiny.plain_logprobs(module, context, each.token_ids)
            errors.append(abs(each.logprob - tiny.total(plain, each.token_ids)))
    # The median is used, since rounding may send a token to another expert.
    assert statistics.median(errors) < (0.2 if stored == torch.bfloat16 else 0.03)


def test_two_steppers_can_take_turns_on_one_graph(backend):
    tokens = torch.tensor([7], device="cuda")
    first, second, alone = (backend.start([PROMPTS[i]], Request(3)) for i in (0, 1, 0))
    for stepper in (alone, alone, first, second, first, second):
        stepper.step(tokens)
    assert torch.equal(first.logits, alone.logits)
    assert not torch.allclose(first.logits, second.logits)


def test_one_graph_serves_every_length_and_keeps_no_cache(backend):
    backend.sample(PROMPTS, Request(2, count=10))
    held, graphs = torch.cuda.memory_allocated(), set(backend.runner.graphs.steps)
    for prompts, steps in ((PROMPTS, 50), (PROMPTS[:1], 100), (PROMPTS[1:], 9)):
        backend.sample(prompts, Request(steps, count=10))
        assert torch.cuda.memory_allocated() <= held
    assert set(backend.runner.graphs.steps) == graphs


@pytest.mark.parametrize("cause", ["dynamic RoPE", "experts", "no Triton"])
def test_what_cannot_be_captured_still_samples_rightly(cause, monkeypatch, backend):
    module = tiny.model("llama")
    if cause == "dynamic RoPE":
        rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
        module = tiny.model("llama", rope_parameters=rope)
    elif cause == "experts":
        module = experts(monkeypatch)
    else:
        monkeypatch.setitem(sys.modules, "triton", None)
        for name in ("cuda_graphs", "attention_kernel"):
            monkeypatch.delitem(sys.modules, f"{Transformers.__module__}.{name}", raising=False)
    fallen_back = tiny.backend(module)
    ((drawn,),) = fallen_back.sample(PROMPTS[:1], Request(8))
    assert fallen_back.runner.shares_prompts and fallen_back.runner.graphs is None
    context = tiny.shared_tokenizer().encode(PROMPTS[0].text)
    plain = tiny.plain_logprobs(module, context, drawn.token_ids)
    assert drawn.logprob == pytest.approx(tiny.total(plain, drawn.token_ids), abs=2e-3)
    # The failed capture has left CUDA usable.
    monkeypatch.undo()
    assert torch.rand(1, device="cuda").item() < 1
    assert replace(backend).runner.graphs is not None


def test_a_model_that_overflows_float16_is_an_error_with_a_remedy():
    module = tiny.model()
    with torch.no_grad():
        module.transformer.h[0].mlp.c_proj.weight *= 5e4
    narrow = tiny.backend(module, dtype="auto")
    for work in (
        lambda: narrow.sample(PROMPTS, Request(4)),
        lambda: narrow.score(["the"], [" old ship"], Request(4)),
        lambda: narrow.last_states(["the old ship"], 8),
    ):
        with pytest.raises(UserError, match="dtype=float32"):
            work()
    assert token_ids(tiny.backend(module), Request(4))[0][0]
