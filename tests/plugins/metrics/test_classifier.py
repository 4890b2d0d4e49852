"""A classifier or reward model scores a text as it was trained to."""

import pytest
import transformers

import tiny
from daemon_eval import Text, UserError
from daemon_eval.harness.metric_suite import mean

PROMPT, TEXT = "the old ship", " was built near the river"


@pytest.mark.parametrize(
    ("changes", "options", "value"),
    [
        ({"id2label": {0: "SAD", 1: "GLAD"}}, ",label=glad", lambda x: x.softmax(0)[1]),
        (
            {"problem_type": "multi_label_classification"},
            ",label=LABEL_0",
            lambda x: x.sigmoid()[0],
        ),
        ({"num_labels": 1}, "", lambda x: x[0]),
    ],
)
def test_classifier_gives_what_the_model_was_trained_to(tmp_path, changes, options, value):
    logits, texts = tiny.save_classifier(tmp_path, **changes), [TEXT, TEXT * 3]
    got = tiny.scores(
        f"classifier:model={tmp_path}{options}", [Text(PROMPT, t) for t in [*texts, " "]]
    )
    assert got[:2] == pytest.approx([float(value(logits(t.strip()))) for t in texts], abs=1e-4)
    assert got[2] is None


def test_a_probabilitys_interval_stops_at_1_and_its_goal_is_no_percentage():
    label, reward = map(tiny.context().metric, ["classifier:model=m,label=a", "classifier:model=m"])
    values, documents = [0.99, 0.99, 0.42], list("abc")
    figure = mean(label, values, documents)
    assert (figure.value, figure.high) == (pytest.approx(0.8), 1)
    assert label.mean_shown_as(0.8) == pytest.approx(0.8)
    assert mean(reward, values, documents).high > 1


def test_a_reward_model_reads_a_chat_though_it_cannot_pad(tmp_path):
    template = "{% for m in messages %}<s>{{ m.content }}</s>{% endfor %}"
    logits = tiny.save_classifier(
        tmp_path, "llama", tiny.tokenizer(chat_template=template), num_labels=1
    )
    got = tiny.scores(f"classifier:model={tmp_path}", [Text(PROMPT, TEXT), Text(PROMPT, " a")])
    expected = [float(logits(f"<s>{PROMPT}</s><s>{text}</s>")) for text in (TEXT.strip(), "a")]
    assert got == pytest.approx(expected, abs=1e-4)


def test_a_reward_model_is_told_the_same_date_every_day(tmp_path):
    template = "{{ strftime_now('%Y') }}{{ messages[1].content }}"
    words = tiny.tokenizer(chat_template=template)
    logits = tiny.save_classifier(tmp_path, "llama", words, num_labels=1)
    got = tiny.scores(f"classifier:model={tmp_path}", [Text(PROMPT, "ship")])
    assert got == pytest.approx([float(logits("2026ship"))], abs=1e-4)


def test_classifier_reads_a_long_text_in_parts_each_with_the_prompt(tmp_path):
    logits = tiny.save_classifier(tmp_path, num_labels=1)
    spec = f"classifier:model={tmp_path},reads=pair"
    halves = [" ship" * 20, " road" * 20]
    with pytest.warns(UserWarning, match="leave too little"):
        got = tiny.scores(spec, [Text(PROMPT, "".join(halves)), Text(PROMPT * 20, TEXT)])
    expected = sum(float(logits(PROMPT, half.strip())) for half in halves) / 2
    assert got == [pytest.approx(expected, abs=1e-4), None]


def test_classifier_refuses_what_would_be_noise(tmp_path, encoder_folder):
    tiny.save_classifier(tmp_path, id2label={0: "SAD", 1: "GLAD"})
    with pytest.raises(UserError, match="label=: SAD, GLAD"):
        tiny.scores(f"classifier:model={tmp_path}", [Text(PROMPT, TEXT)])
    with pytest.raises(UserError, match="gives a text no score"):
        tiny.scores(f"classifier:model={encoder_folder}", [Text(PROMPT, TEXT)])
    transformers.AutoModel.from_pretrained(encoder_folder).save_pretrained(tmp_path / "bare")
    (tmp_path / "bare" / "model.safetensors").replace(tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="would be random"):
        tiny.scores(f"classifier:model={tmp_path},label=SAD", [Text(PROMPT, TEXT)])
