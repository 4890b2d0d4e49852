"""Training on a language whose every text can be listed: three tokens, length three."""

import numpy as np
import pytest
import torch
from scipy.optimize import fsolve
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

import daemon_eval
import tiny
import toy

END = 3  # It also stands for any unknown word, so all prompts are the same to the model.
TARGETS = np.array([0.55, 2.2])


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    inner = Tokenizer(models.WordLevel({"a": 0, "b": 1, "c": 2, "</s>": END}, "</s>"))
    inner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    folder = tmp_path_factory.mktemp("three")
    PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>").save_pretrained(folder)
    special = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": None}
    tiny.model(vocab_size=4, n_layer=1, initializer_range=0.1, **special).save_pretrained(folder)
    return folder


@torch.no_grad()
def distribution(folder):
    """Return the model's probability of each of `toy.TEXTS`, if it never ends a text."""
    ids = torch.tensor([[END, *map("abc".index, text.split())] for text in toy.TEXTS])
    logits = AutoModelForCausalLM.from_pretrained(folder)(ids).logits[:, :-1, :END]
    return logits.double().softmax(2).gather(2, ids[:, 1:, None]).prod(1)[:, 0].numpy()


def exact(base):
    def tilted(mu):
        weights = distribution(base) * np.exp(-toy.FEATURES @ mu)
        return weights / weights.sum()

    return tilted(fsolve(lambda mu: tilted(mu) @ toy.FEATURES - TARGETS, np.zeros(2)))


def tuned(method, base, out, goals=("target=0.55", "target=2.2"), eval_size=8, **options):
    results = daemon_eval.tune(
        method,
        model=str(base),
        backend="transformers:dtype=float32",
        data=[f"word{n}{toy.TEXTS[n % 27]}" for n in range(2 * eval_size + 200)],
        constraints=[
            *(toy.share_of_c, f"share_of_c:{goals[0]}"),
            *(toy.distinct, f"distinct:{goals[1]}"),
        ],
        metrics=[toy.share_of_c, "exp-entropy"],
        prompt_tokens=1,
        max_new_tokens=3,
        fit_size=64,
        eval_size=eval_size,
        out=out,
        progress=False,
        **options,
    )
    return distribution(out), results


@pytest.fixture(scope="module")
def reinforced(base, tmp_path_factory):
    out = tmp_path_factory.mktemp("reinforced")
    return tuned(
        "reinforce",
        base,
        out,
        weights="all",
        learning_rate=0.0015,
        steps=80,
        batch_size=128,
        eval_size=400,
    )


@pytest.mark.slow
def test_reinforce_converges_to_the_exact_model(base, reinforced):
    p, q, (found, _) = distribution(base), exact(base), reinforced
    assert p @ np.log(p / q) > 0.5
    assert found @ np.log(found / q) < 0.02
    assert found @ toy.FEATURES == pytest.approx(TARGETS, abs=0.04)


@pytest.mark.slow
def test_the_table_has_the_true_divergence_perplexity_and_entropy_under_the_base(base, reinforced):
    p, (found, results) = distribution(base), reinforced
    after = results["after"]
    assert after.kl.value == pytest.approx(
        found @ np.log(found / p), abs=3 * after.kl.standard_error
    )
    assert results["before"].kl is None

    def perplexity(row, under):
        texts = [text["text"] for text in results.texts if text["row"] == row]
        return np.exp(-np.log(under[list(map(toy.TEXTS.index, texts))]).mean() / 3)

    assert after.perplexity.sir_bound.value == pytest.approx(perplexity("reference", found), 1e-4)
    assert after.perplexity.base.value == pytest.approx(perplexity("reference", p), 1e-4)
    module = AutoModelForCausalLM.from_pretrained(base)
    for text in results.texts[-5:]:
        logprob = tiny.total(
            tiny.plain_logprobs(module, [END], text["token_ids"]), text["token_ids"]
        )
        assert text["scores"]["exp-entropy"] == pytest.approx(-logprob / 3, abs=1e-4)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("distill", {}),
        ("dpo", {}),
        ("risk", {}),
        ("reinforce", {"reuse": 2, "lora": 4, "learning_rate": 0.005}),
    ],
)
def test_each_method_moves_the_metrics_toward_their_targets(method, options, base, tmp_path):
    found, _ = tuned(
        method, base, tmp_path, steps=16, batch_size=32, **{"learning_rate": 0.03} | options
    )
    before, after = (np.abs(each @ toy.FEATURES - TARGETS) for each in (distribution(base), found))
    assert np.all(after < 0.6 * before)


def test_a_bound_is_met_at_its_edge(base, tmp_path):
    found, _ = tuned(
        "reinforce", base, tmp_path, ("at-least=0.5", "at-most=2.9"), steps=40, learning_rate=0.03
    )
    assert (found @ toy.FEATURES)[0] == pytest.approx(0.5, abs=0.08)
