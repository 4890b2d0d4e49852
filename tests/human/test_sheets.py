import json
from collections import Counter

import pytest

from daemon_eval import Results, UserError
from daemon_eval.cli import main
from daemon_eval.human import sheet
from starred import STARS


def stored(made, part="questions"):
    return json.loads(made.key.read_text())[part]


def test_pairs_and_prompts_are_drawn_evenly_on_random_sides(run, tmp_path):
    made = sheet(run, tmp_path / "s.html", against="daemon", questions=1000)
    questions = stored(made)
    assert len({(each["item"], *sorted(each["systems"])) for each in questions}) == 36
    assert made.questions == 36
    assert 8 < Counter(each["systems"].index("daemon") for each in questions)[0] < 28
    few = stored(sheet(run, made.page, questions=12))
    assert len({each["item"] for each in few}) == 12
    assert sheet(run, made.page, against="daemon", questions=1000) == made


def test_every_system_is_rated_on_the_same_prompts(scored, tmp_path):
    texts = {name: [f" {name} {n}" for n in range(20)] for name in "uvwxyz"}
    made = sheet(scored(texts, [f"p{n}" for n in range(20)]), tmp_path / "s.html", scale=5)
    assert made.questions == 96
    assert list(Counter(each["item"] for each in stored(made)).values()) == [6] * 16
    assert Counter(each["systems"][0] for each in stored(made)) == dict.fromkeys(texts, 16)


def test_a_trait_may_be_given_without_a_list(run, tmp_path):
    made = sheet(run, tmp_path / "s.html", traits="fluency", scale=5)
    assert (list(stored(made, "traits")), made.questions) == (["fluency"], 12 * len(STARS))


def test_a_pair_of_equal_texts_is_not_asked(scored, tmp_path, capsys):
    texts = {"x": [" equal", " equal", " 1", " 2"], "y": [" equal", " equal\n", " 3", " 4"]}
    run = scored(texts | {"twin": texts["x"]}, list("pqrs"))
    page = tmp_path / "s.html"
    assert main(["human", "sheet", str(run), "--system=x", "--system=y", f"--out={page}"]) == 0
    printed = capsys.readouterr().out
    assert "has 2 questions" in printed and "In 2 more" in printed
    assert '" equal' not in page.read_text()
    made = sheet(run, page, questions=3)
    assert [len(set(each["texts"])) for each in stored(made)] == [2] * 3
    with pytest.raises(UserError, match="same text for every prompt"):
        sheet(run, page, systems=["x", "twin"])


def test_a_prompt_with_a_missing_text_is_not_asked(scored, tmp_path):
    texts = {"x": [None, *(" x" * n for n in range(1, 12))], "y": [" y" * n for n in range(1, 13)]}
    run = scored(texts, [f"p{n}" for n in range(12)])
    assert Results.load(run).texts[0]["failed"]
    made = sheet(run, tmp_path / "s.html", scale=5)
    assert {each["prompt"] for each in stored(made)} == {f"p{n}" for n in range(1, 12)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"systems": ["gredy"]}, "Did you mean 'greedy'"),
        ({"systems": ["greedy"]}, "takes two systems"),
        ({"questions": 5}, "takes 6 questions"),
        ({"scale": 100}, "from 2 to 9"),
    ],
)
def test_bad_options_are_named(run, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        sheet(run, tmp_path / "s.html", **options)
