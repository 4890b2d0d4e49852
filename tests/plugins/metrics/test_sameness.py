"""The overlap of several texts, against cases that are worked by hand."""

from itertools import combinations
from statistics import fmean

import pytest

import tiny
from daemon_eval import Text

CAT, RUG, DOG = "the cat sat on the mat", "the cat sat on a rug", "a dog ran off"


def value(spec, *samples):
    return tiny.scores(spec, [[Text("", sample) for sample in samples]])[0]


@pytest.mark.parametrize(
    ("spec", "samples", "expected"),
    [
        ("sameness", [CAT, RUG], 3 / 5),
        ("sameness", [CAT, RUG, DOG], 1 / 5),
        ("sameness", ["a b a b a b", "a b"], 2 / 6),
        ("sameness", ["Paris", " paris."], 2 / 3),
        ("sameness", ["我喜欢猫。", "我喜欢狗。"], 2 / 4),
        ("sameness", ["मेरी किताब", "तेरी किताब"], 0),
        ("self-bleu", [CAT, RUG], (4 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** (1 / 4)),
        ("self-bleu:n=1", ["a b", "a c", "b d"], (1 + 1 / 2 + 1 / 2) / 3),
        ("self-bleu:n=2", ["a b c", "c b a"], (1 * 0.1 / 2) ** (1 / 2)),
        ("distinct-1", [CAT, RUG], 7 / 12),
        ("distinct-2", [CAT, RUG], 7 / 10),
        ("distinct-2", [CAT] * 4, 1 / 4),
        ("distinct-2", [CAT, "yes"], None),
    ],
)
def test_values_worked_by_hand(spec, samples, expected):
    assert value(spec, *samples) == pytest.approx(expected)


@pytest.mark.parametrize("spec", ["sameness", "self-bleu"])
@pytest.mark.parametrize("text", [CAT, "yes", "!", "是"])
def test_equal_samples_are_wholly_alike(spec, text):
    assert 1 - 1e-9 < value(spec, text, text, text) <= 1


@pytest.mark.parametrize("spec", ["sameness", "self-bleu", "distinct-2"])
def test_an_empty_sample_is_left_out(spec):
    assert value(spec, CAT, " \n", RUG) == value(spec, CAT, RUG)
    assert value(spec, CAT, "") is None


def test_more_seeds_give_the_sameness_that_two_give_on_average():
    samples = tiny.documents(5)
    pairs = [value("sameness", *pair) for pair in combinations(samples, 2)]
    assert 0 < value("sameness", *samples) == pytest.approx(fmean(pairs))


def test_corpus_distinct_counts_across_prompts_and_leaves_out_whole_documents():
    context = tiny.context()
    texts = [Text("", t, document=d) for t, d in [(CAT, "a"), (RUG, "a"), (DOG, "b"), ("", "c")]]
    found = context.metric("corpus-distinct-2").score(texts, context)
    assert found.value == pytest.approx(100 * 10 / 13)
    assert found.without == pytest.approx({"a": 100, "b": 70, "c": found.value})
    assert context.metric("corpus-distinct-9").score(texts, context) is None
