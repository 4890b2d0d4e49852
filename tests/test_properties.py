"""Seeded properties of the word metrics, the fit, SPECs and cutting, against naive definitions."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tiny
from daemon_eval import Spec, Text, UserError, energy
from daemon_eval.api.tokenizer import Tokenizer


def seeded(examples):
    return settings(derandomize=True, deadline=None, database=None, max_examples=examples)


@pytest.fixture(scope="module")
def context():
    return tiny.context()


def seq_rep(words, n):
    grams = [words[at : at + n] for at in range(len(words) - n + 1)]
    return sum(gram in grams[:at] for at, gram in enumerate(grams)) / max(1, len(grams))


def tok_rep(words, window):
    return np.mean([word in words[max(0, at - window) : at] for at, word in enumerate(words)])


def diversity(words):
    return math.prod(1 - seq_rep(words, n) for n in (2, 3, 4))


@st.composite
def written(draw):
    """Draw some words, and a text that holds them."""
    if draw(st.booleans()):
        words = draw(st.lists(st.sampled_from("日本のカกา"), max_size=30))
        return words, "".join(words)
    words = draw(st.lists(st.sampled_from(["a", "A", "a,", "é", "да", "🙂"]), max_size=40))
    space = draw(st.sampled_from([" ", "  ", "\n", "\t ", "\xa0"]))
    return words, space + space.join(words)


@seeded(100)
@given(st.lists(written(), min_size=1, max_size=5), st.integers(1, 6), st.integers(1, 40))
def test_word_metrics_meet_their_definitions_in_any_batch(context, batch, n, window):
    texts = [Text("a a 日日", text) for _, text in batch]
    for spec, naive in [
        (f"seq-rep-{n}", lambda words: seq_rep(words, n)),
        (f"tok-rep-{window}", lambda words: tok_rep(words, window)),
        ("diversity", diversity),
    ]:
        expected = [pytest.approx(naive(words)) if words else None for words, _ in batch]
        assert context.metric(spec).checked_scores(texts, context) == expected


def resampled_means(features, mu):
    energies = features @ mu
    weights = np.exp(energies.min(1, keepdims=True) - energies)
    weights /= weights.sum(1, keepdims=True)
    return (weights[..., None] * features).sum(1).mean(0)


@st.composite
def problems(draw):
    """Draw features, and a μ whose means are therefore within reach."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = [draw(st.integers(*span)) for span in [(20, 40), (2, 8), (1, 4)]]
    return rng.exponential(size=shape), rng.uniform(-1, 1, shape[2]), rng


@seeded(40)
@given(problems())
def test_the_fit_finds_the_mu_that_made_the_targets(problem):
    features, mu, _ = problem
    targets = resampled_means(features, mu)
    solution = energy.fit_sampler(features, targets, 1e-9)
    assert solution.mu == pytest.approx(mu, abs=1e-3)
    assert solution.reached == pytest.approx(resampled_means(features, solution.mu))
    assert 1 <= solution.effective_sample_size <= features.shape[1]


@seeded(40)
@given(problems(), st.floats(-3, 5))
def test_the_fit_ignores_units_and_order_even_out_of_reach(problem, target):
    features, mu, rng = problem
    targets, unit = np.full(len(mu), target), rng.choice([-1e4, -1, 1e-4, 100], len(mu))
    shuffled = rng.permutation(rng.permutation(features), axis=1)
    one = energy.fit_sampler(features, targets)
    other = energy.fit_sampler((shuffled + 7) * unit, (targets + 7) * unit)
    assert other.mu * unit == pytest.approx(one.mu, rel=1e-3, abs=1e-3)


@seeded(40)
@given(problems(), st.floats(-3, 5), st.floats(0.01, 2))
def test_a_higher_target_never_reaches_less(problem, target, rise):
    features = problem[0][..., :1]
    low, high = (energy.fit_sampler(features, np.array([t])) for t in (target, target + rise))
    assert high.mu[0] < low.mu[0]
    assert features.min(1).mean() - 1e-9 <= low.reached[0] <= high.reached[0] + 1e-9
    assert high.reached[0] <= features.max(1).mean() + 1e-9


awkward = st.text("a1 ,=:'\"()[]\\\né", max_size=12)
values = st.recursive(awkward, lambda inner: st.lists(inner, max_size=3), max_leaves=6)


@seeded(200)
@given(st.dictionaries(st.sampled_from(["a", "b-c"]), values))
def test_a_spec_with_nested_lists_reads_back_bare_and_in_parentheses(options):
    spec = Spec("x", options)
    assert Spec.parse(str(spec)) == spec
    assert Spec.parse(f"y:inner=({spec}),n=1").options == {"inner": str(spec), "n": "1"}


@seeded(400)
@given(awkward, awkward)
def test_any_text_is_a_clear_error_or_a_spec_that_reads_back(one, other):
    try:
        spec = Spec.parse(f"x:a={one},b={other}")
    except UserError as error:
        assert "x:a=" in str(error)
    else:
        assume(set(spec.options) <= {"a", "b"})
        assert Spec.parse(str(spec)) == spec


@pytest.fixture(scope="module", params=[False, True], ids=["bytes", "sentencepiece"])
def inner(request):
    return tiny.tokenizer(sentencepiece=request.param)


pieces = st.sampled_from([" harbour", " the", "ship", " ", "\n\n", "日", "é", " morning" * 60])


@seeded(60)
@given(st.lists(st.lists(pieces, max_size=12).map("".join), max_size=4), st.integers(1, 20))
def test_cutting_a_batch_is_cutting_each_whole_text(inner, texts, limit):
    tokenizer = Tokenizer(inner)
    expected = [
        text if len(spans) <= limit else text[: min(spans[limit - 1][1], spans[limit][0])]
        for text, spans in zip(texts, tokenizer.spans(texts), strict=True)
    ]
    assert tokenizer.cut_all(texts, limit) == expected
    assert [tokenizer.cut(text, limit) for text in texts] == expected
    assert tokenizer.count(expected) == list(map(len, tokenizer.encode(expected)))
