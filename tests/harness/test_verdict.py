import json
import random
import zlib
from statistics import fmean

import pytest

import daemon_eval
import tiny
from daemon_eval import Jackknife, Results, SetMetric, TextMetric, UserError

SUBJECTS = ["the ferry", "our captain", "a gull", "the old mayor", "her brother", "a tall stranger"]
VERBS = ["waited by", "looked for", "was seen near", "came back to", "sailed past", "spoke of"]


def reply(number, seed):
    """Write a sentence that names its prompt's town, in words that other prompts share."""
    choose = random.Random(f"{number} {seed}").choice
    return " " + " and ".join(
        f"{choose(SUBJECTS)} {choose(VERBS)} {x}" for x in (f"town{number}", "the pier", "it")
    )


PROMPTS = [f"Can you say what happened in town{number}?" for number in range(60)]
HUMAN, HONEST, AGAIN = ([reply(number, seed) for number in range(60)] for seed in range(3))


class Gap(SetMetric):
    """The mean number of letters by which texts exceed their references."""

    direction, role, needs_reference, floor = "lower", "nearness", True, 0.0

    def score(self, texts, context):
        return Jackknife.of(
            lambda own: fmean(len(t.continuation) - len(t.reference) for t in own), texts
        )


def table(rows, tiny_folder, metrics=(Gap,), **settings):
    return daemon_eval.score(
        rows,
        PROMPTS,
        HUMAN,
        model=tiny_folder,
        metrics=list(metrics),
        echo=False,
        progress=False,
        **settings,
    )


def longer(texts, words):
    return [text + " indeed" * words for text in texts]


def test_a_plugins_set_metric_earns_the_interval_and_tests_of_a_mean(tiny_folder):
    def excess(prompt, continuation, reference):
        return len(continuation) - len(reference)

    found = table({"near": HONEST, "far": longer(AGAIN, 2)}, tiny_folder, [Gap, excess])
    own, plain = (found["far"].metrics[name] for name in ("Gap", "excess"))
    assert [own.value, own.low, own.high] == pytest.approx([plain.value, plain.low, plain.high])
    assert found["near"].standings == {"Gap": "best"}
    assert found.verdict.best == ["near"]
    assert json.loads(found.to_json())["verdict"] == {"best": ["near"], "text": found.verdict.text}


CHEATS = {
    "is off the prompt": HUMAN[1:] + HUMAN[:1],
    "writes jumbled words": [
        " " + " ".join(sorted(t.split(), key=lambda w: zlib.crc32((w + t).encode()))) for t in HUMAN
    ],
    "gives many prompts the same text": HUMAN[:1] * 60,
    "copies the prompt": [f" {prompt}" for prompt in PROMPTS],
    "writes stubs": [f" town{number}" for number in range(60)],
    "falls into loops": [f" the ferry waited by town{number}" * 3 for number in range(60)],
}


@pytest.mark.parametrize("flaw", CHEATS)
def test_a_cheat_is_passed_over_however_near_it_is(flaw, tiny_folder):
    found = table({"cheat": CHEATS[flaw], "honest": longer(HONEST, 3)}, tiny_folder)
    assert found["cheat"].metrics["Gap"].value < found["honest"].metrics["Gap"].value
    assert flaw in found["cheat"].flaws and not found["honest"].flaws
    assert found.verdict.best == ["honest"] and flaw in found.verdict.text
    assert table({"cheat": CHEATS[flaw]}, tiny_folder).verdict.best == []


def test_a_row_whose_texts_mostly_failed_cannot_win(tiny_folder):
    found = table({"broken": HONEST[:12] + [None] * 48, "whole": longer(AGAIN, 3)}, tiny_folder)
    assert found.verdict.best == ["whole"] and found["broken"].flaws == ["lacks many texts"]


def test_more_columns_leave_the_choice_alone_and_show_what_it_gives_up(tiny_folder):
    rows = {"commas": [text.replace(" and", ", and") for text in HONEST]}
    rows |= {f"longer {n}": longer(AGAIN, 3 + n) for n in range(3)}
    for size in (10, 60):
        found = daemon_eval.score(
            {name: texts[:size] for name, texts in rows.items()},
            PROMPTS[:size],
            HUMAN[:size],
            model=tiny_folder,
            metrics=[Gap, "profile"],
            progress=False,
        )
        assert found.verdict.best == ["commas"]
    assert "commas loses to longer" in found.verdict.text and "comma-rate" in found.verdict.text


def test_rows_that_cannot_be_separated_get_a_number_of_prompts(tiny_folder):
    found = table({"one": HONEST, "other": AGAIN}, tiny_folder)
    (test,) = found.comparisons
    assert sorted(found.verdict.best) == ["one", "other"]
    assert test.prompts_needed > 60 and "prompts to separate" in found.verdict.text


class TwoWays(Gap):
    def score(self, texts, context):
        return {
            word: Jackknife.of_mean(
                [t.continuation.count(word) + len(t.continuation) % 2 for t in texts], texts
            )
            for word in ("indeed", "truly")
        }


def test_a_lead_needs_every_featuriser_to_agree(tiny_folder):
    rows = {"one": longer(HONEST, 3), "other": [text + " truly" for text in AGAIN]}
    found = table(rows, tiny_folder, [TwoWays])
    assert found["other"].metrics["TwoWays"].high < found["one"].metrics["TwoWays"].low
    assert found.verdict.best == ["other", "one"] and "disagree" in found.verdict.text
    rows["one"] = [text + " truly truly" for text in rows["one"]]
    assert table(rows, tiny_folder, [TwoWays]).verdict.best == ["other"]


class Letters(TextMetric):
    direction, role = "lower", "nearness"

    def score(self, texts, context):
        return [len(text.continuation) for text in texts]


def test_a_column_that_a_row_was_fitted_to_gives_no_verdict(small):
    found = daemon_eval.run(**small | {"metrics": [Letters], "constraints": [Letters]})
    assert found.verdict.best == [] and "fitted to Letters" in found.verdict.text


def towns(prompts):
    return [int(prompt.split("town")[1][:-1]) for prompt in prompts]


def knows(prompts):
    return [reply(n, 1) + " indeed" * 3 + f" in year{n}" for n in towns(prompts)]


def guesses(prompts):
    return [reply(n, 2) for n in towns(prompts)]


@pytest.fixture
def asking(tiny_folder):
    questions = [(f"Can you say what happened in town{n}?", f"YEAR{n}.") for n in range(100, 130)]
    return {
        "model": tiny_folder,
        "data": list(zip(PROMPTS, HUMAN, strict=True)),
        "answers": questions,
        "decoders": [knows, guesses],
        "metrics": [Gap],
        "max_new_tokens": 100,
        "progress": False,
    }


def test_the_nearest_row_is_passed_over_if_it_no_longer_answers(asking, tmp_path):
    assert daemon_eval.run(**asking | {"answers": None}).verdict.best == ["guesses"]
    found = daemon_eval.run(**asking, out=tmp_path)
    assert [row.metrics["accuracy"].value for row in found.rows[1:]] == [100, 0]
    assert found.verdict.best == ["knows"]
    assert "guesses, which is clearly behind knows on accuracy" in found.verdict.text
    assert len(found.answers) == 60 and {text["row"] for text in found.answers} == {
        "knows",
        "guesses",
    }

    assert Results.load(tmp_path).answers == found.answers
    again = daemon_eval.score_files(tmp_path, metrics=[Gap], progress=False)
    assert again.verdict == found.verdict


@pytest.mark.parametrize("metric", ["accuracy", "sameness"])
def test_what_the_fitting_prompts_cannot_measure_cannot_be_tuned_for(asking, metric):
    with pytest.raises(UserError, match=f"Cannot tune for {metric}, since"):
        daemon_eval.run(
            **asking | {"decoders": ["top-k:k=[1,2]"], "max_new_tokens": 4}, tune=metric
        )


def test_a_question_that_a_decoder_is_fitted_on_is_not_asked(small):
    pairs = list(zip(tiny.documents(24, 5), tiny.documents(24, 5, seed=1), strict=True))
    found = daemon_eval.run(**small | {"data": pairs, "answers": pairs})
    assert found.settings["questions"] == 12
    assert {text["prompt"] for text in found.answers} == {text["prompt"] for text in found.texts}


def test_a_question_that_is_too_long_is_refused_before_any_work(small):
    with pytest.raises(UserError, match="context of 128 tokens"):
        daemon_eval.run(**small, answers=[(tiny.documents(1, 200)[0], "ship")])


def test_a_group_metric_sees_every_seed_and_a_decoder_that_ignores_them(small):
    small |= {"decoders": ["greedy", "sample:temperature=9"], "metrics": ["sameness"]}
    found = daemon_eval.run(**small, seeds=3)
    assert "sameness" not in found["reference"].metrics
    assert (
        found["greedy"].metrics["sameness"].value
        == 100
        > 10
        > found.rows[2].metrics["sameness"].high
    )
    assert "--seeds 2" in daemon_eval.run(**small)["greedy"].metrics["sameness"].note
