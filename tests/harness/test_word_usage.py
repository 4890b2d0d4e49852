"""Planted words and phrases are found, and noise, loops and length are not taken for them."""

import json
import random

from daemon_eval import Profile
from daemon_eval.harness import word_usage
from daemon_eval.harness.profile import profiles


def noise(seed, length=30, count=60):
    rng = random.Random(seed)
    return [" ".join(f"w{rng.randrange(200)}" for _ in range(length)) for _ in range(count)]


def usage(own, human, document=str):
    texts = [
        {"row": row, "example": (n := at % len(human)), "document": document(n), "text": text}
        for row, side in [("reference", human), ("a", own)]
        for at, text in enumerate(side)
    ]
    return profiles(texts, [])["a"]


def planted(start, texts, count):
    return [f"{start} {text}" if at < count else text for at, text in enumerate(texts)]


def spelled(terms):
    return [term.text for term in terms]


def test_a_planted_phrase_is_listed_once_and_whole():
    own = planted("It\u2019s worth noting that:", noise(0), 30)
    profile = usage(own, planted("Um, well,", noise(1), 24))
    (phrase,) = profile.overused_phrases
    assert (phrase.text, phrase.percent, phrase.human_percent) == ("it's worth noting that", 50, 0)
    assert set(spelled(profile.overused_words)) == {"it's", "worth", "noting", "that"}
    assert set(spelled(profile.underused_words)) == {"um", "well"}
    assert not profile.underused_phrases  # No phrase crosses a comma.


def test_the_parts_of_a_longer_phrase_are_not_listed_again():
    profile = usage(planted("a b c d e f.", noise(0), 30), noise(1))
    assert spelled(profile.overused_phrases) == ["a b c d", "e f"]


def test_other_scripts_keep_their_spelling():
    own = [f"总而言之。{text}" for text in noise(0)]
    assert spelled(usage(own, noise(1)).overused_phrases) == ["总而言之"]
    own = planted("हिन्दी भाषा।", noise(0), 30)
    assert spelled(usage(own, noise(1)).overused_phrases) == ["हिन्दी भाषा"]


def test_a_loop_a_document_or_one_prompts_seeds_cannot_dominate():
    human = noise(1)
    assert usage(planted("go on " * 500, noise(0), 3), human) == Profile()
    assert usage(planted("go on", noise(0), 30), human, lambda n: str(max(n, 29))) == Profile()
    seeds = [text for seed in range(2, 12) for text in planted("go on", noise(seed), 3)]
    assert usage(seeds, human) == Profile()


def test_longer_texts_do_not_overuse_every_word():
    assert usage(noise(0, length=300), noise(1)) == Profile()


def test_empty_texts_have_no_terms():
    assert usage([""] * 60, noise(1)) == Profile()


def test_a_large_row_is_sampled_throughout(monkeypatch):
    monkeypatch.setattr(word_usage, "_MAX_WORDS", 3000)
    own = planted("late", noise(0, count=400), 200)[::-1]
    (term,) = usage(own, noise(1, count=400)).overused_words
    assert term.text == "late" and 30 < term.percent < 70 and term.z < 200**0.5 / 2


def test_news_against_other_news_lists_almost_nothing(test_data):
    lines = (test_data / "wikinews.jsonl").read_bytes().splitlines()
    texts = [json.loads(line)["text"][:400] for line in lines]
    splits = [random.Random(seed).sample(texts, 400) for seed in range(10)]
    assert sum(usage(split[:200], split[200:]) != Profile() for split in splits) <= 2
