"""Models that a cache or padding would get wrong are still stepped exactly."""

import copy
import pkgutil

import pytest
import torch

import tiny
from daemon_eval import Request, UserError

TEXTS = ("the old ship was built near the river in winter", "a", "good morning", "the town")
LLAMA = tiny.SHAPES["llama"]
UNUSUAL = {
    "rwkv": {"hidden_size": 32, "num_hidden_layers": 3, "rescale_every": 1},
    "recurrent_gemma": {**LLAMA, "num_hidden_layers": 3, "lru_width": 32, "head_dim": 8},
    "minimax": {**LLAMA, "num_local_experts": 2, "head_dim": 8, "block_size": 4},
}


def assert_steps_exactly(backend, module):
    encode = tiny.shared_tokenizer().encode
    stepper = backend.start(tiny.prompts(*TEXTS), Request(3, count=2, states=True))
    rows = [encode(text) for text in TEXTS for _ in range(2)]
    device = stepper.logits.device
    assert (stepper.states.abs().sum(-1) > 0).sum(1).tolist() == list(map(len, rows))
    for kept in ([7, 5, 0, 0, 2, 3, 3], [6, 1, 2, 0], [2, 0, 0]):
        stepper.select(torch.tensor(kept, device=device))
        tokens = torch.arange(len(kept), device=device) + 10 * len(kept)
        stepper.step(tokens)
        rows = [[*rows[row], token] for row, token in zip(kept, tokens.tolist(), strict=True)]
        with torch.no_grad():
            alone = [torch.tensor([row]) for row in rows]
            logits = [module(ids, use_cache=False).logits[0, -1] for ids in alone]
            states = [module.base_model(ids, use_cache=False)[0][0, -1:] for ids in alone]
        torch.testing.assert_close(stepper.logits.cpu(), torch.stack(logits), atol=1e-3, rtol=0)
        torch.testing.assert_close(stepper.states.cpu(), torch.stack(states), atol=1e-3, rtol=0)


@pytest.mark.parametrize("architecture", UNUSUAL)
def test_recurrent_models_are_exact(architecture, monkeypatch):
    monkeypatch.setitem(tiny.SHAPES, architecture, UNUSUAL[architecture])
    given = tiny.model(architecture)
    for weight in given.parameters():  # Some weights start at zero, which would hide the past.
        weight.data += 0.2 * torch.randn_like(weight)
    module, weights = copy.deepcopy(given), copy.deepcopy(given.state_dict())
    backend, encode = tiny.backend(given), tiny.shared_tokenizer().encode
    request = Request(5, count=2, stop_at_eos=False)
    groups = backend.sample(tiny.prompts(*TEXTS), request)
    scores = backend.score(TEXTS, [group[1].token_ids for group in groups], request)
    states = backend.last_states(TEXTS, 64)
    for text, (_, drawn), scored, state in zip(TEXTS, groups, scores, states, strict=True):
        plain = tiny.plain_logprobs(module, encode(text), drawn.token_ids)
        total = tiny.total(plain, drawn.token_ids)
        assert [drawn.logprob, scored.logprob] == pytest.approx([total, total], abs=2e-3)
        alone = module.base_model(torch.tensor([encode(text)]), use_cache=False)[0][0, -1]
        assert state == pytest.approx(alone.detach().numpy(), abs=1e-3)
    assert_steps_exactly(backend, module)
    torch.testing.assert_close(given.state_dict(), weights, atol=0, rtol=0)


def ignoring_the_mask(module, arguments, options):
    return arguments, options | {"attention_mask": None}


def slightly_off_after_the_prompt(module, arguments, options, output):
    if arguments[0].shape[1] == 1 and (options.get("use_cache") or "shared_cache" in options):
        output.logits[..., ::2] += 0.05


@pytest.mark.parametrize("architecture", ["gpt2", "mistral"])
@pytest.mark.parametrize("fault", ["padding", "cache", "forks"])
def test_a_faulty_way_of_stepping_is_passed_over(architecture, fault, monkeypatch):
    module, faulty = tiny.model(architecture), tiny.model(architecture)
    if fault == "padding":
        faulty.register_forward_pre_hook(ignoring_the_mask, with_kwargs=True)
    elif fault == "cache":
        faulty.register_forward_hook(slightly_off_after_the_prompt, with_kwargs=True)
    else:
        where = "daemon_eval_plugins.backends.transformers.kv_cache.SharedPromptCache.select"
        for path in (where, "transformers.Cache.reorder_cache"):
            right = pkgutil.resolve_name(path)
            monkeypatch.setattr(path, lambda self, rows, f=right: f(self, rows.sort().values))
    assert_steps_exactly(tiny.backend(faulty), module)


def test_a_model_whose_answers_depend_on_its_batch_is_refused():
    def sharpened(module, arguments, output):
        output.logits *= len(output.logits)

    module = tiny.model()
    module.register_forward_hook(sharpened)
    with pytest.raises(UserError, match="another batch"):
        tiny.backend(module).sample(tiny.prompts("the"), Request(2))
