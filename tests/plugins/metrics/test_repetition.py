"""Repeats are counted in words or tokens, with or without spaces."""

import json

import numpy as np
import pytest

import tiny
from daemon_eval import Text


def values(spec, *texts, model="unused"):
    context = tiny.context(model)
    metric = context.metric(spec)
    scores = metric.checked_scores([Text("a b a b", text) for text in texts], context)
    return [None if score is None else metric.display(score) for score in scores]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b a b", [33.333, 0, 0, 66.667, 50]),
        ("a a a a a", [75, 66.667, 50, 4.167, 80]),
        ("the cat sat on the mat and the cat sat on the rug", [33.333, 27.273, 20, 38.788, 46.154]),
        ("word", [0, 0, 0, 100, 0]),
    ],
)
def test_the_metrics_match_worked_examples(text, expected):
    specs = ["seq-rep-2", "seq-rep-3", "seq-rep-4", "diversity", "tok-rep-8"]
    assert [values(spec, text)[0] for spec in specs] == pytest.approx(expected, abs=1e-3)


def test_the_window_reaches_exactly_as_far_as_its_name():
    assert values("tok-rep-3", "a b c a", "a b c d a") == [25, 0]


def test_an_empty_text_has_no_value():
    assert values("diversity", "", " \n") == [None, None]


def test_text_without_spaces_is_not_one_long_word():
    assert values("seq-rep-2", "日本日本") == pytest.approx([100 / 3])
    assert values("tok-rep-8", "the word 本本 stays whole") == [0]


@pytest.mark.parametrize("turn", ["!", "-a", "\n", " \n", "ha", "-", "/docs/index", "\U0001f642"])
def test_a_loop_without_spaces_repeats(turn):
    start = " ".join(tiny.WORDS)
    assert values("seq-rep-4", start + turn * 300)[0] > 85
    assert values("length", start + turn * 300)[0] <= len(tiny.WORDS) + 1


@pytest.mark.parametrize(
    "piece",
    [
        "-" * 72,
        "|---|:---:|------|-----|---|---|---|",
        "\n" + " " * 32,
        "10000000000000",
        "Nooooo!",
    ],
)
def test_rules_indents_and_long_numbers_are_no_loop(piece):
    assert values("diversity", f"the old ship {piece} in town") == [100]


def test_tokens_can_be_the_unit(tiny_folder):
    assert values("tok-rep-8:unit=token", "####", model=tiny_folder) == [75]


@pytest.mark.real
def test_the_benchmarks_own_texts_give_the_known_figures(test_data, gpt2):
    rows = json.loads((test_data / "gpt2xl_contrastive_search.json").read_bytes())
    for texts, expected in [
        ([row["generated_result"]["0"] for row in rows], ["1.65", "23.6", "90.74"]),
        ([row["reference_text"] for row in rows], ["0.38", "21.0", "93.64"]),
    ]:
        cut = [gpt2.model.tokenizer.cut(text, 256) for text in texts]
        for spec, figure in zip(["seq-rep-4", "tok-rep-32", "diversity"], expected, strict=True):
            # Those figures count an empty text, which has no value here, as repeating nothing.
            found = values(f"{spec}:unit=whitespace", *(text or "-" for text in cut))
            mean = np.mean(found)
            assert f"{mean:.{len(figure.partition('.')[2])}f}" == figure
