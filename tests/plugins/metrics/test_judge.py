"""A judge's unreadable answers are counted, and never scored."""

import re
from dataclasses import dataclass

import pytest

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Text, UserError


@dataclass
class Parrot(Backend):
    """A backend that answers with the text that it is asked about."""

    def sample(self, prompts, request):
        texts = [re.search('Text: "(.*)"\n\n', p.text, re.DOTALL)[1] for p in prompts]
        return [[Continuation(text, generated_tokens=len(text))] for text in texts]

    def check_length(self, prompts, request):
        if max(map(len, prompts)) > 1000:
            raise UserError("Too long.")


def test_a_judges_unread_answers_are_counted_not_scored(tiny_folder):
    texts = ["2", "4", "no idea", "", "5" + " " * 1000 + "."]
    settings = {"model": tiny_folder, "backend": Parrot, "max_new_tokens": 2000}
    with pytest.warns(UserWarning) as warned:
        found = daemon_eval.score(texts, list("abcde"), metrics=["judge"], **settings)
    estimate = found["texts"].metrics["judge"]
    assert (estimate.value, estimate.missing) == (3, 3)
    assert "too long" in str(warned[0].message) and "'no idea'" in str(warned[1].message)


@pytest.mark.filterwarnings("ignore:.*cannot be read")
def test_a_judge_on_its_own_backend_never_scores_a_list_that_was_cut_short():
    context = tiny.context()
    context.registry.adopt("backend", Parrot)
    texts = [Text("{}", "major: {a}\n" * count) for count in (2, 3)]
    assert tiny.scores("judge:backend=Parrot,asks=errors,max-new-tokens=30", texts, context) == [
        10,
        None,
    ]


@pytest.mark.filterwarnings("ignore:.*cannot be read")
def test_a_judge_is_read_past_its_reasoning_and_a_full_list_of_errors_counts():
    context = tiny.context()
    context.registry.adopt("backend", Parrot)
    texts = [Text("", said) for said in ("<think>Score: 2?", "<think>Score: 2?</think>Score: 4")]
    assert tiny.scores("judge:backend=Parrot", texts, context) == [None, 4]
    full = Text("", "major: it repeats\n" * 20 + "minor: it ha")
    assert tiny.scores("judge:backend=Parrot,asks=errors", [full], context) == [100]


def test_a_judges_own_wording_is_asked_and_signed(tmp_path):
    def judge(wording):
        (tmp_path / "ask.txt").write_text(wording)
        context = tiny.context()
        context.registry.adopt("backend", Parrot)
        metric = context.metric(f"judge:backend=Parrot,template={tmp_path / 'ask.txt'}")
        return metric.checked_scores([Text("3", "4")], context), metric.signature(context)

    one, other = (judge(f'{{"a": 1}} {{text}} Text: "{{{f}}}"\n\n?') for f in ("prompt", "scale"))
    assert (one[0], other[0]) == ([3], [5]) and one[1] != other[1]
    with pytest.raises(UserError, match="no place for the text"):
        judge("{prompt}")
