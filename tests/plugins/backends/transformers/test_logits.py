"""Temperature and truncation give the distribution that transformers gives."""

import pytest
import torch
import transformers

from daemon_eval import Request
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline
from daemon_eval_plugins.backends.transformers.truncations import BY_PROBABILITY


@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.7])
@pytest.mark.parametrize(
    ("rule", "warper"),
    [
        ({"top_k": 1}, transformers.TopKLogitsWarper(1)),
        ({"top_k": 50}, transformers.TopKLogitsWarper(50)),
        ({"top_p": 0.01}, transformers.TopPLogitsWarper(0.01)),
        ({"top_p": 0.95}, transformers.TopPLogitsWarper(0.95)),
        ({"min_p": 0.1}, transformers.MinPLogitsWarper(0.1)),
        ({"epsilon": 3e-3}, transformers.EpsilonLogitsWarper(3e-3)),
        ({"epsilon": 0.9}, transformers.EpsilonLogitsWarper(0.9)),
        ({"eta": 3e-2}, transformers.EtaLogitsWarper(3e-2)),
        ({"top_h": 0.05}, transformers.TopHLogitsWarper(0.05)),
        ({"top_h": 0.7}, transformers.TopHLogitsWarper(0.7)),
        ({"typical_p": 0.2}, transformers.TypicalLogitsWarper(0.2)),
        ({"typical_p": 0.95}, transformers.TypicalLogitsWarper(0.95)),
    ],
)
def test_truncation_is_that_of_transformers(rule, warper, temperature):
    logits = 3 * torch.randn(16, 1000, generator=torch.Generator().manual_seed(0)) - 100
    logits[:, 2] = -torch.inf
    pipeline = LogitsPipeline(
        Request(1, temperature=temperature, **rule), [], torch.device("cpu"), []
    )
    ours = pipeline.probabilities(logits.clone())
    theirs = warper(None, transformers.TemperatureLogitsWarper(temperature)(None, logits)).softmax(
        1
    )
    assert torch.equal(ours > 0, theirs > 0)
    torch.testing.assert_close(ours / ours.sum(1, keepdim=True), theirs)


def distribution(logits, drawn=None, **rules):
    pipeline = LogitsPipeline(Request(1, **rules), [], torch.device("cpu"), [])
    found = pipeline.probabilities(logits.clone(), drawn)
    found /= found.sum(1, keepdim=True)
    torch.testing.assert_close(pipeline.logits(logits.clone(), drawn).softmax(1), found)
    return found


def kept(probabilities, **rules):
    return distribution(torch.tensor([probabilities]).log(), **rules)[0].tolist()


WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
    "typical_p": transformers.TypicalLogitsWarper,
}
STACK = {"temperature": 1.5, "top_k": 40, "top_p": 0.9, "min_p": 0.1, "typical_p": 0.8}


@pytest.mark.parametrize(
    ("order", "names"),
    [
        ("transformers", "temperature top_k top_p min_p typical_p"),
        ("transformers", "temperature top_p min_p typical_p"),
        ("llama.cpp", "top_k typical_p top_p min_p temperature"),
        ("llama.cpp", "min_p temperature"),
    ],
)
def test_a_stack_applies_its_rules_in_the_engines_order(order, names):
    theirs = logits = 2 * torch.randn(16, 1000, generator=torch.Generator().manual_seed(0))
    for name in names.split():
        theirs = WARPERS[name](STACK[name])(None, theirs)
    ours = distribution(logits, order=order, **{name: STACK[name] for name in names.split()})
    torch.testing.assert_close(ours, theirs.softmax(1))


def test_rules_after_top_k_see_only_its_columns_and_keep_its_ties(monkeypatch):
    widths, top_p = [], BY_PROBABILITY["top_p"]
    monkeypatch.setitem(
        BY_PROBABILITY, "top_p", lambda *a: widths.append(a[0].shape[1]) or top_p(*a)
    )
    logits = torch.zeros(1, 5000).index_fill(1, torch.tensor([3, 900, 4000]), 1.0)
    assert distribution(logits, top_k=2, top_p=0.99).nonzero()[:, 1].tolist() == [3, 900, 4000]
    assert max(widths) < 100


def test_top_n_sigma_takes_the_population_deviation_of_the_finite_logits():
    logits = torch.tensor([[4.0, 2.0, 0.0, -2.0, -torch.inf]])  # σ is √5, or 2.236.
    for n, count in ((0.89, 1), (0.9, 2), (1.78, 2), (1.79, 3)):
        assert distribution(logits, top_n_sigma=n).count_nonzero() == count


def test_p_less_keeps_what_is_as_likely_as_a_collision():
    assert kept([0.4, 0.35, 0.2, 0.05], p_less=True) == pytest.approx([8 / 15, 7 / 15, 0, 0])


def test_xtc_drops_all_top_choices_but_the_last_as_often_as_its_coin_says():
    chances = [0.5, 0.25, 0.2, 0.05]
    assert kept(chances, xtc=1) == pytest.approx([0, 0, 0.8, 0.2])
    assert kept(chances, xtc=0.25) == pytest.approx([0.375, 0.1875, 0.35, 0.0875])
    assert kept(chances, xtc=1, xtc_threshold=0.3) == pytest.approx(chances)
    # llama.cpp tosses the coin first, so each side gets the temperature by itself.
    greedy = kept(chances, xtc=0.25, temperature=0, order="llama.cpp")
    assert greedy == pytest.approx([0.75, 0, 0.25, 0])


def test_mirostat_moves_its_limit_by_each_tokens_surprise():
    logits = 2 * torch.randn(1, 500, generator=torch.Generator().manual_seed(0))
    limit, drawn, sizes = 2 * 3.0, torch.zeros(1, 0), set()
    for _ in range(12):
        expected = logits.softmax(1) * (-logits.softmax(1).log2() <= limit)
        expected /= expected.sum()
        torch.testing.assert_close(
            distribution(logits, drawn, mirostat=3, mirostat_rate=0.3), expected
        )
        chance = expected.amax(1, keepdim=True)
        limit -= 0.3 * (-chance.log2().item() - 3)
        drawn = torch.cat([drawn, chance.log()], 1)
        sizes.add(int(expected.count_nonzero()))
    assert len(sizes) > 3
