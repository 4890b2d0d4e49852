"""Each built-in token feature gives the values that it describes, in any grouping of rows."""

from dataclasses import replace

import pytest
import torch

import tiny
from daemon_eval import Step, Tokens
from daemon_eval_plugins.decoders.daemon.lead_ins import NoEndAtColon
from daemon_eval_plugins.decoders.daemon.quoting import Quoting
from daemon_eval_plugins.decoders.daemon.shortlist import shortlist
from daemon_eval_plugins.decoders.daemon.tilt import FeatureTilt, unweighted

FEATURES = ["confidence", "token-bias", "low-rank-map", "seen", "topic", "end"]
SIZE = len(tiny.shared_tokenizer())


def step_after(prompt, text, padding=0, logits=None):
    history = torch.tensor([[-1] * padding + prompt + text])
    logits = torch.zeros(1, SIZE) if logits is None else logits
    return Step(logits, history, torch.tensor([[len(text)]]))


def term_of(spec, context):
    feature = context.feature(spec)
    return unweighted(feature, feature.fit_tables(torch.arange(SIZE).float(), context), context)


def values_of(spec, step, token, context):
    term, tokens = term_of(spec, context), Tokens(torch.tensor([[token]]), torch.zeros(1, 1))
    return term.feature.values(step, tokens, term.tables)[0, 0].tolist()


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        # These are: prompt, text, three windows, three repeats, and two repeats in the text.
        (8, [1, 0, 0, 1, 1, 1, 1, 1, 0, 0]),
        (7, [1, 1, 1, 1, 1, 0, 0, 0, 0, 0]),
        (9, [0, 1, 0, 1, 1, 0, 0, 0, 0, 0]),
        (0, [0] * 10),
    ],
)
def test_seen_says_where_a_token_stood_and_what_it_would_repeat(tiny_folder, token, expected):
    step = step_after([5, 6, 7, 8], [9, 5, 6, 7], padding=2)
    assert values_of("seen", step, token, tiny.context(tiny_folder))[:10] == expected


def test_each_round_of_a_loop_costs_more_than_the_last(tiny_folder):
    term = term_of("seen", tiny.context(tiny_folder, 64))
    costs = []
    for rounds in (1, 2, 3, 5):
        scores = torch.zeros(1, SIZE)
        term.add_to(scores, step_after([3], [5, 6, 7, 8] * rounds + [5, 6, 7]))
        costs.append(-scores[0, 8].item())
    assert costs == [0, 3, 4, 6]


def test_a_text_longer_than_those_of_the_fit_looks_like_the_longest_of_them(tiny_folder):
    context = tiny.context(tiny_folder, 40)
    at_limit, beyond = (step_after([3], [9] * extra + [5] * 40) for extra in (0, 500))
    for spec in ("confidence", "seen", "end"):
        for token in (9, 2):
            assert values_of(spec, beyond, token, context) == values_of(
                spec, at_limit, token, context
            )


def test_topic_favours_a_token_of_the_prompt_until_it_is_used(tiny_folder):
    context, step = tiny.context(tiny_folder), step_after([5, 6, 200], [6, 7])
    rare, used, new, common = (values_of("topic", step, at, context)[0] for at in (5, 6, 7, 200))
    assert rare > common > 0 and used == new == 0


@pytest.mark.parametrize("spec", FEATURES)
def test_the_fit_sees_the_scores_that_sampling_adds_whatever_the_padding(tiny_folder, spec):
    torch.manual_seed(0)
    term = term_of(spec, tiny.context(tiny_folder))
    term = replace(term, weights=torch.randn_like(term.weights))
    logits, texts = 3 * torch.randn(1, SIZE), ([5, 6, 7], [8, 5, 6])
    step, padded = (step_after(*texts, padding, logits) for padding in (0, 3))
    added = FeatureTilt([term])(padded) - logits
    ids = torch.tensor([[7, 2, 0, 5, 100, 7]])
    tokens = Tokens(ids, step.log_ratios.gather(1, ids))
    values = term.feature.values(step, tokens, term.tables)
    listed = term.feature.score(values, term.weights, tokens, term.tables)
    assert listed.abs().max() > 0.01
    torch.testing.assert_close(listed, added.gather(1, ids), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("may_end", [True, False])
def test_a_shortlist_estimates_a_sum_over_the_vocabulary_without_bias(may_end):
    torch.manual_seed(0)
    logits, factors = 1.5 * torch.randn(1, SIZE).expand(4000, -1), torch.rand(SIZE) * 2
    logits = logits.index_fill(1, torch.tensor([2]), 4.0)
    step, taken = Step(logits, None, None), torch.full((4000, 1), 17)
    ids, log_mass = shortlist(step, taken, [2], may_end, torch.Generator().manual_seed(0))
    terms = logits[0].softmax(0) * factors
    exact = terms.sum() - (0 if may_end else terms[2])
    assert (ids[:, 0] == 17).all()
    assert (log_mass.exp() * factors[ids]).sum(1).mean().item() == pytest.approx(
        exact.item(), rel=0.003
    )


@pytest.mark.parametrize(
    ("text", "likeliest", "is_forced"),
    [
        ([9], 20, True),  # A rare token of the prompt.
        ([20, 9], 20, False),  # The reply has it already.
        ([9], 6, False),  # A common token alone is no quote.
        ([9, 5], 6, True),  # It continues a pair from the prompt.
        ([5, 6, 5], 6, False),
        ([9], 21, False),
        ([9, 20], 2, False),  # The end of a turn is no quote.
    ],
)
def test_a_reply_that_quotes_its_prompt_takes_the_likeliest_token(text, likeliest, is_forced):
    logits = torch.zeros(1, SIZE).index_fill(1, torch.tensor([likeliest]), 0.1)
    quoting = Quoting(lambda step: step.logits, torch.arange(SIZE) >= 20, torch.tensor([2]))
    possible = quoting(step_after([5, 6, 20, 2], text, 1, logits)).isfinite()[0]
    assert possible[likeliest] and possible.sum() == (1 if is_forced else SIZE)


@pytest.mark.parametrize(
    ("prompt", "text", "may_end"),
    [
        ("the", "the ship:", False),
        ("the", "the:\n\n", False),
        ("the", "the: ship", True),
        ("the:", "", True),
    ],
)
def test_a_reply_does_not_end_at_a_colon(tiny_folder, prompt, text, may_end):
    context = tiny.context(tiny_folder)
    step = step_after(*context.tokenizer.encode([prompt, text]), padding=2)
    possible = NoEndAtColon.around(lambda step: step.logits, context)(step).isfinite()[0]
    assert possible[2] == may_end and possible.sum() == SIZE - (not may_end)
