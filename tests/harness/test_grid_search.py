import random

import pytest

import daemon_eval
import tiny
from daemon_eval import TextMetric, UserError
from daemon_eval.harness.halving import affordable, budget, round_sizes

PLUGIN = """
import random
from daemon_eval import hookimpl

def padded(prompts, extra: int = 0, topic: bool = True, stubs: int = 0):
    def write(prompt):
        town = prompt.split()[-1] if topic else f"x{random.Random(prompt).randrange(10**6)}"
        noise = " a" + "h" * random.Random(f"{prompt} {extra}").randrange(3)
        return f" the ferry came back to {town} in the morning{noise}" + "!" * extra
    texts = [write(prompt) for prompt in prompts]
    return [" no"] * stubs + texts[stubs:]

@hookimpl
def register_decoders(register):
    register("padded", padded)
"""


class Letters(TextMetric):
    direction, role = "lower", "nearness"

    def score(self, texts, context):
        return [len(text.continuation) for text in texts]


@pytest.fixture
def tuning(tiny_folder, tmp_path):
    (tmp_path / "padded.py").write_text(PLUGIN)
    towns = [f"town{random.Random(n).randrange(10**9):09}" for n in range(300)]
    return {
        "model": tiny_folder,
        "plugins": [tmp_path / "padded.py"],
        "data": [(f"Tell of {town}", f" the ferry came back to {town} at last") for town in towns],
        "metrics": [Letters],
        "tune": "verdict",
        "max_new_tokens": 100,
        "eval_size": 16,
        "progress": False,
    }


@pytest.mark.parametrize("prompts", [128, 200, 512])
@pytest.mark.parametrize("settings", [14, 48, 200])
def test_the_rounds_cost_at_most_a_third_of_the_grid(settings, prompts):
    sizes, left = round_sizes(prompts), budget(settings, prompts)
    spent, kept = settings * sizes[0], settings
    for at in range(len(sizes) - 1):
        kept = min(kept, affordable(left - spent, sizes[at:]))
        spent += kept * (sizes[at + 1] - sizes[at])
    assert kept >= 2 and spent <= left <= settings * prompts / 3


def test_losers_are_dropped_early_and_every_family_has_one_budget(tuning):
    grids = [f"padded:extra={list(range(19, -1, -1))}", "padded:extra=[9,3],label=small"]
    large, small = daemon_eval.run(**tuning, decoders=grids).rows[1:]
    assert (large.name, small.name) == ("padded:extra=0 (tuned)", "small:extra=3 (tuned)")
    assert large.tuning.prompts["padded:extra=19"] == 16
    assert sum(large.tuning.prompts.values()) <= large.tuning.budget == small.tuning.budget
    assert not large.fitted


def test_the_verdicts_rule_passes_over_a_nearer_setting_with_a_flaw(tuning):
    tuning["decoders"] = ["padded:topic=[false,true]"]
    row = daemon_eval.run(**tuning).rows[1]
    assert row.name == "padded:topic=true (tuned)" and "off the prompt" in row.tuning.notes[0]
    assert row.tuning.figures["padded:topic=false"] < row.tuning.figures["padded:topic=true"]


def test_one_stub_among_the_first_few_prompts_does_not_drop_the_best_setting(tuning):
    tuning["decoders"] = ["padded:extra=[0,9],stubs=[1,12]"]
    tuned = daemon_eval.run(**tuning).rows[1]
    assert tuned.name == "padded:extra=0,stubs=1 (tuned)"
    assert tuned.tuning.prompts["padded:extra=0,stubs=12"] == 16


def test_a_label_names_the_row_and_leaves_the_texts_and_the_fit_alone(small):
    small["decoders"] = ["daemon:candidates=2", "daemon:candidates=2,label='mine, v2'"]
    found = daemon_eval.run(**small)
    plain, labelled = found.rows[1:]
    assert labelled.name == "mine, v2" and labelled.metrics == plain.metrics
    assert labelled.fit.decoder == "daemon:candidates=2"
    with pytest.raises(UserError, match="label"):
        daemon_eval.run(**small | {"decoders": ["greedy:label="]})


def test_the_share_that_ran_into_the_limit_is_given_for_pairs(small):
    def rambles(prompts):
        return [" the ship" * (1 + 20 * (n % 4 == 0)) for n in range(len(prompts))]

    small["decoders"] = [rambles]
    assert [row.cut_off for row in daemon_eval.run(**small).rows] == [None, None]
    small["data"] = [(prompt, " a ship") for prompt in tiny.documents(24, 5)]
    found = daemon_eval.run(**small)
    assert [row.cut_off for row in found.rows] == [0, 25] and "25%" in repr(found)
