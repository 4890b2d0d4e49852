"""Reading ease, length and cut-off match worked examples."""

import pytest

import tiny
from daemon_eval import Text
from daemon_eval_plugins.metrics.style import syllables


def values(spec, *texts, model="unused"):
    context = tiny.context(model, max_new_tokens=3)
    return context.metric(spec).checked_scores([Text("", text) for text in texts], context)


def test_reading_ease_matches_worked_examples():
    found = values("reading-ease", "The cat sat on the mat.", "“Café tables!” He walked home")
    assert found == pytest.approx([116.145, 206.835 - 1.015 * 5 / 2 - 84.6 * 6 / 5])


def test_reading_ease_has_no_value_without_english():
    assert values("reading-ease", "", "...", "1984", "これは本です。") == [None] * 4


def test_syllables_are_counted_from_spelling():
    counts = {"the": 1, "makes": 1, "table": 2, "places": 2, "wanted": 2, "miles": 1, "yellow": 2}
    assert {word: syllables(word) for word in counts} == counts


def test_length_counts_words_and_an_empty_text_as_none_of_them():
    assert values("length", " one two\nthree", "", "日本語") == [3, 0, 3]


def test_a_text_that_reaches_the_limit_is_cut_off(tiny_folder):
    assert values("cut-off", " the ship", " the old ship", model=tiny_folder) == [0, 1]
