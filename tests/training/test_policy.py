"""The model in training is read, sampled and saved as the backend would have it."""

import pytest
import torch
from safetensors.torch import load_file

import tiny
from daemon_eval import Model, Request
from daemon_eval.runtime.context import RunContext
from daemon_eval.training.config import TrainingConfig
from daemon_eval.training.policy import IGNORED, Policy


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "opt", "bloom"])
@pytest.mark.parametrize("may_end", [False, True])
def test_training_reads_a_padded_text_as_the_backend_does(architecture, may_end):
    module = tiny.model(architecture, eos_token_id=[2, 5]).train()
    request = Request(8, stop_at_eos=may_end)
    context = RunContext(
        Model((module, tiny.shared_tokenizer())), request, "transformers:dtype=float32"
    )
    policy, examples = (
        Policy(context, TrainingConfig()),
        [("the old stone bridge", " was long"), ("a", " ship")],
    )
    pairs = [policy.tokens(*example) for example in examples]
    rows = [(before + own, [IGNORED] * len(before) + own) for before, own in pairs]
    lefts = [[0] * (10 - len(ids)) for ids, _ in rows]
    found = policy.forward(
        torch.tensor([left + ids for left, (ids, _) in zip(lefts, rows, strict=True)]),
        torch.tensor([left + [1] * (10 - len(left)) for left in lefts]),
        torch.tensor([[IGNORED] * (10 - len(labels)) + labels for _, labels in rows]),
    )
    expected = context.backend.score(*zip(*examples, strict=True), request, [request])
    assert found.log_probs.sum(1).tolist() == pytest.approx(
        [x.under[0] for x in expected], abs=1e-3
    )


def test_a_model_has_no_divergence_from_itself_whichever_token_ends_a_text():
    module = tiny.model(eos_token_id=list(range(2, 60)))
    context = RunContext(
        Model((module, tiny.shared_tokenizer())), Request(8), "transformers:dtype=float32"
    )
    drawn = Policy(context, TrainingConfig()).sample(tiny.prompts("the", "a ship"), 8)
    assert any(len(each.token_ids) < 8 for each in drawn)
    assert [each.log_ratio for each in drawn] == pytest.approx([0] * 16, abs=1e-3)


def test_saving_in_bfloat16_keeps_changes_that_are_under_half_its_step(tmp_path):
    module = tiny.model().to(torch.bfloat16)
    policy = Policy(
        RunContext(Model((module, tiny.shared_tokenizer())), Request(8)),
        TrainingConfig(weights="all"),
    )
    name = "transformer.h.0.mlp.c_fc.weight"
    policy.plain.get_parameter(name).data *= 1.001
    policy.save(tmp_path)
    ratios = (
        load_file(tmp_path / "model.safetensors")[name].float() / module.get_parameter(name).float()
    )
    assert ratios.mean().item() == pytest.approx(1.001, abs=2e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "opt", "gpt_neox", "bloom"])
def test_the_saved_model_and_the_sampler_are_the_one_that_was_trained(architecture, tmp_path):
    source = Model((tiny.model(architecture), tiny.shared_tokenizer()))
    context = RunContext(source, Request(8, stop_at_eos=False), "transformers:dtype=float32")
    policy = Policy(context, TrainingConfig())
    for gains in (each for each in policy.module.parameters() if each.requires_grad):
        gains.data.uniform_(0.5, 1.5)
    (drawn,) = policy.sample(tiny.prompts("the old"))
    policy.save(tmp_path)
    saved = tiny.context(str(tmp_path)).backend
    (scored,) = saved.score(["the old"], [drawn.token_ids], context.request, [context.request])
    assert abs(drawn.log_ratio) > 0.01
    assert scored.under[0] == pytest.approx(drawn.proposal_logprob, abs=1e-3)
