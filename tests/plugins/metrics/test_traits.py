"""Each trait matches worked examples, and has no value where it has no meaning."""

# ruff: noqa: RUF001

import time

import pytest

import daemon_eval
import tiny
from daemon_eval import Text
from daemon_eval.runtime.presets import PROFILE
from daemon_eval.runtime.registry import Registry

CONTEXT = tiny.context("unused")
ENGLISH_ONLY = {name for name in PROFILE if "person" in name} | {"contraction-rate"}


def traits(text, prompt="The ship", names=PROFILE):
    return {n: CONTEXT.metric(n).checked_scores([Text(prompt, text)], CONTEXT)[0] for n in names}


def without_value(text):
    return {name for name, value in traits(text).items() if value is None}


@pytest.mark.parametrize(
    ("name", "text", "matches"),
    [
        ("comma-rate", "In 1990, 1,000 came, and left", 2),
        ("comma-rate", "你好，世界、再见", 2),
        ("colon-rate", "At 10:30: see https://a.b; go", 2),
        ("dash-rate", "A well-known man—no - yes -- so – ends", 4),
        ("dash-rate", "List:\n- a\n  - b\n---\n|--|--|\n1990–91", 0),
        ("question-rate", "Who? 谁？ No.", 2),
        ("exclamation-rate", "Go! Now!", 2),
        ("quote-rate", "“A” and \"b\" aren't 'c'", 4),
        ("bracket-rate", "a (b) [c]", 2),
        ("digit-rate", "In 1990 or 2", 5),
        ("capital-rate", "“The” ship Émile left NATO", 3),
        ("line-break-rate", "a\n\n\nb\nc\n", 2),
        ("list-item-rate", " 1. a\n2) b\n  - c\n* d\n**e** f\n-5 g\n1990. h", 4),
        ("markdown-rate", " # A\n**b** `c` [d](e)\n```\nf\n```\n| g |\n#1 is 2 * 3", 6),
        ("first-person-rate", "I'm in the US, i.e. We like our mint", 3),
        ("second-person-rate", "You and your young", 2),
        ("third-person-rate", "She said it's their IT item", 3),
        ("contraction-rate", "It's John's, that's why we don't say 't or Smith's", 3),
        ("copy-rate", "the SHIP, the sea", 3),
    ],
)
def test_a_rate_counts_per_100_words(name, text, matches):
    assert traits(text)[name] == pytest.approx(100 * matches / len(daemon_eval.words(text)))


@pytest.mark.parametrize(
    ("text", "length", "spread"),
    [
        ('Mr. J. Smith saw the U.S. Army. "It cost 3.5!" He left, e.g. by sea', 5, 2),
        ("1. Red wine\n2. Tea\n\n3. A green apple", 2, 1),
        ("我来了。你好吗？他走了。", 3, 0),
        ("One sentence only.", 3, None),
    ],
)
def test_sentences_end_at_stops_and_lines_but_not_at_abbreviations(text, length, spread):
    found = traits(text)
    assert (found["sentence-length"], found["sentence-spread"]) == (length, spread)


def test_word_length_leaves_out_punctuation():
    assert traits("“Go,” — said Anna.")["characters-per-word"] == pytest.approx(10 / 3)


@pytest.mark.parametrize("text", ["", " \n"])
def test_an_empty_text_has_only_a_word_count(text):
    assert {k: v for k, v in traits(text).items() if v is not None} == {"word-count": 0}


def test_other_scripts_lack_only_the_traits_that_mean_nothing_there():
    unspaced = ENGLISH_ONLY | {"capital-rate", "characters-per-word"}
    assert without_value("Он пришёл. Она ушла.") == ENGLISH_ONLY
    assert without_value("वह आया। वह गई।") == ENGLISH_ONLY | {"capital-rate"}
    assert without_value("これは本です。あれは犬です。") == unspaced
    assert without_value("ฉันชอบกินข้าว เขาไปโรงเรียน") == unspaced | {
        "sentence-length",
        "sentence-spread",
    }
    assert traits("a b", prompt="")["copy-rate"] is None


def test_curly_and_straight_quotes_are_alike():
    straight = "\"I don't know.\" She's 'the' one."
    assert traits("“I don’t know.” She’s ‘the’ one.", "don't") == traits(straight, "don't")


@pytest.mark.parametrize("turn", ["\n", " ", ".", "-", "*", "`", "|", "](", '."', "1"])
def test_a_long_loop_is_scored_quickly(turn):
    started = time.process_time()
    traits(f"a {turn * 30_000} b")
    assert time.process_time() - started < 2


def test_the_preset_lists_every_built_in_trait():
    entries = Registry().entries["metric"].items()
    assert {n for n, e in entries if getattr(e.target, "role", None) == "trait"} == set(PROFILE)


def test_a_users_metric_may_have_the_name_of_a_trait(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "from daemon_eval import hookimpl\n"
        "@hookimpl\ndef register_metrics(register): register('word-count', lambda p, c: 7)"
    )
    assert Registry([file]).find("metric", "word-count").origin == str(file)


def test_daemon_can_be_fitted_to_traits(fitting):
    wanted = ["characters-per-word", "copy-rate"]
    saved = daemon_eval.fit(**{**fitting, "constraints": wanted}, decoder="daemon:candidates=4")
    assert [each.metric for each in saved.fit.constraints] == wanted
    assert any(each.mu for each in saved.fit.constraints)
