import json
import random
import re
from dataclasses import dataclass

import pytest
import torch
import transformers

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Text, UserError
from daemon_eval.authoring.conformance import check_metric
from daemon_eval.harness.metric_suite import mean
from daemon_eval.runtime.batch_cache import BatchCache
from daemon_eval_plugins.metrics import regressor
from daemon_eval_plugins.metrics.verdicts import penalty_in, score_in

PROMPT, TEXT = "the old ship", " was built near the river"


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(regressor, "_DRAWS", 5)


def score(spec, texts, context=None):
    context = context or tiny.context()
    return context.metric(spec).checked_scores(texts, context)


def save_classifier(folder, kind="bert", words=None, **changes):
    torch.manual_seed(0)
    shape = {**tiny.SHAPES["llama"], "max_position_embeddings": 32, "initializer_range": 0.2}
    words = words or tiny.tokenizer(bos=True, model_max_length=32)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(words), **shape, **changes)
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    network.save_pretrained(folder)
    words.save_pretrained(folder)
    return lambda *texts, **how: (
        network(**words(*texts, **how, return_tensors="pt")).logits[0].detach()
    )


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
    logits, texts = save_classifier(tmp_path, **changes), [TEXT, TEXT * 3]
    got = score(f"classifier:model={tmp_path}{options}", [Text(PROMPT, t) for t in [*texts, " "]])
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
    logits = save_classifier(
        tmp_path, "llama", tiny.tokenizer(chat_template=template), num_labels=1
    )
    got = score(f"classifier:model={tmp_path}", [Text(PROMPT, TEXT), Text(PROMPT, " a")])
    expected = [float(logits(f"<s>{PROMPT}</s><s>{text}</s>")) for text in (TEXT.strip(), "a")]
    assert got == pytest.approx(expected, abs=1e-4)


def test_a_reward_model_is_told_the_same_date_every_day(tmp_path):
    template = "{{ strftime_now('%Y') }}{{ messages[1].content }}"
    words = tiny.tokenizer(chat_template=template)
    logits = save_classifier(tmp_path, "llama", words, num_labels=1)
    got = score(f"classifier:model={tmp_path}", [Text(PROMPT, "ship")])
    assert got == pytest.approx([float(logits("2026ship"))], abs=1e-4)


def test_classifier_reads_a_long_text_in_parts_each_with_the_prompt(tmp_path):
    logits, spec = (
        save_classifier(tmp_path, num_labels=1),
        f"classifier:model={tmp_path},reads=pair",
    )
    halves = [" ship" * 20, " road" * 20]
    with pytest.warns(UserWarning, match="leave too little"):
        got = score(spec, [Text(PROMPT, "".join(halves)), Text(PROMPT * 20, TEXT)])
    expected = sum(float(logits(PROMPT, half.strip())) for half in halves) / 2
    assert got == [pytest.approx(expected, abs=1e-4), None]


def test_classifier_refuses_what_would_be_noise(tmp_path, encoder_folder):
    save_classifier(tmp_path, id2label={0: "SAD", 1: "GLAD"})
    with pytest.raises(UserError, match="label=: SAD, GLAD"):
        score(f"classifier:model={tmp_path}", [Text(PROMPT, TEXT)])
    with pytest.raises(UserError, match="gives a text no score"):
        score(f"classifier:model={encoder_folder}", [Text(PROMPT, TEXT)])
    transformers.AutoModel.from_pretrained(encoder_folder).save_pretrained(tmp_path / "bare")
    (tmp_path / "bare" / "model.safetensors").replace(tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="would be random"):
        score(f"classifier:model={tmp_path},label=SAD", [Text(PROMPT, TEXT)])


def test_bertscore_reads_past_the_window_and_never_leaks(encoder_folder, small):
    spec, start = f"bertscore:model={encoder_folder}", tiny.documents(1, 40)[0]
    texts = [Text(PROMPT, start + end * 30, start + " ship" * 30) for end in (" ship", " winter")]
    same, other, empty = score(spec, [*texts, Text(PROMPT, "", TEXT)])
    assert (same, other < 0.99, empty) == (pytest.approx(1), True, None)
    with pytest.raises(UserError, match="would leak"):
        daemon_eval.run(**small | {"constraints": [spec]})


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (" 4", 4),
        ("**3.5**/5\nIt has 2 faults.", 3.5),
        ("On a scale of 1 to 5, I would rate it a 2 out of 5.", 2),
        ("Score: 5. It has 3 parts.", 5),
        ("1. The text is long", None),
        ("3 or 4", None),
        ("Score: 3-4", None),
        ("Rating: 4/10", None),
        ("Score: -3", None),
        ("0", None),
        ("Score: 2\nScore: 4", None),
        ("It names 3 ships.", None),
        ("Here is my rating:\n\n1. **Fluency**: it reads", None),
        ("Score: 4\n1. It reads well", 4),
        ("Score: 4, 2, 5", None),
        ("", None),
    ],
)
def test_a_score_is_read_only_where_it_is_plain(answer, expected):
    assert score_in(answer, 5) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Errors:\n1. **Major**: a wrong date\n\n- minor: a typo\nminor - a comma", 7),
        ("Major: none\nMinor: a typo", 1),
        (" No errors.", 0),
        ("Major errors: 0\nMinor errors: 0", 0),
        ("Major: None found.\nMinor: No minor errors", 0),
        ("Major errors: 2\nMinor errors: 3", None),
        ("major: what is wrong", None),
        ("Major errors:\n- a wrong date\nminor: a typo", None),
        ("The major theme is ships.", None),
        ("", None),
    ],
)
def test_errors_are_read_only_where_all_are(answer, expected):
    assert penalty_in(answer) == expected


@dataclass
class Parrot(Backend):
    """Answers with the text that it is asked about."""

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
    assert (found["texts"].metrics["judge"].value, found["texts"].metrics["judge"].missing) == (
        3,
        3,
    )
    assert "too long" in str(warned[0].message) and "'no idea'" in str(warned[1].message)


@pytest.mark.filterwarnings("ignore:.*cannot be read")
def test_a_judge_on_its_own_backend_never_scores_a_list_that_was_cut_short():
    context = tiny.context()
    context.registry.adopt("backend", Parrot)
    texts = [Text("{}", "major: {a}\n" * count) for count in (2, 3)]
    assert score("judge:backend=Parrot,asks=errors,max-new-tokens=30", texts, context) == [10, None]


@pytest.mark.filterwarnings("ignore:.*cannot be read")
def test_a_judge_is_read_past_its_reasoning_and_a_full_list_of_errors_counts():
    context = tiny.context()
    context.registry.adopt("backend", Parrot)
    texts = [Text("", said) for said in ("<think>Score: 2?", "<think>Score: 2?</think>Score: 4")]
    assert score("judge:backend=Parrot", texts, context) == [None, 4]
    full = Text("", "major: it repeats\n" * 20 + "minor: it ha")
    assert score("judge:backend=Parrot,asks=errors", [full], context) == [100]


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


@pytest.mark.real
def test_bertscore_is_the_original_implementations():
    """The values are bert-score 0.3.13's, with its leading space restored."""
    text = Text(
        "",
        " A chef was found asleep in the city's market.",
        "The cook was discovered sleeping at a market.",
    )
    spec, context = "bertscore:model=FacebookAI/roberta-base,measure=", tiny.context()
    got = [score(spec + each, [text], context)[0] for each in ("precision", "recall", "f1")]
    assert got == pytest.approx([0.944878, 0.962189, 0.953455], abs=1e-5)


def judged(path, signal=True, items=30):
    chance = random.Random(0)
    with path.open("w") as file:
        for item, start in enumerate(tiny.documents(items, 3)):
            texts = {"text_a": f"{start} ship ship ship", "text_b": f"{start} road road road"}
            if not signal:
                texts = dict(zip(texts, tiny.documents(2, 6, item), strict=True))
            row = {"item": item, "prompt": PROMPT, "model_a": "x", "model_b": "y", **texts}
            print(
                *[json.dumps(row | {"winner": "x" if signal else chance.choice("xy")})] * 4,
                sep="\n",
                file=file,
            )
    return path


def test_preference_learns_and_is_trained_again_only_for_other_judgments(
    tmp_path, encoder_folder, capsys
):
    spec = f"preference:judgments={judged(tmp_path / 'a.jsonl')},model={encoder_folder}"
    texts = [Text(PROMPT, f" our new town{end * 3}") for end in (" ship", " road")]

    def scores():
        return score(
            spec, [*texts, Text(PROMPT, "")], tiny.context(cache=BatchCache(tmp_path / "out"))
        )

    liked, disliked, empty = first = scores()
    assert liked > disliked + 0.5 and empty is None
    assert "accuracy is 100.0" in capsys.readouterr().err
    assert scores() == first
    judged(tmp_path / "a.jsonl", items=20)
    assert scores() != first
    assert len(list((tmp_path / "out" / "units" / "preference").iterdir())) == 2
    judged(tmp_path / "a.jsonl", items=5)
    with pytest.raises(UserError, match="these have 5"):
        scores()


def test_preference_never_scores_a_text_by_its_own_judgment(tmp_path, encoder_folder):
    path = judged(tmp_path / "a.jsonl", signal=False)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    spec = f"preference:judgments={path},model={encoder_folder}"
    texts = [Text(PROMPT, rows[at]["text_a"]) for at in (0, 4)]
    before = score(spec, texts)
    turned = [row | {"winner": "xy".replace(row["winner"], "")} for row in rows[:4]]
    path.write_text("\n".join(map(json.dumps, turned + rows[4:])))
    after = score(spec, texts)
    assert after[0] == pytest.approx(before[0]) and after[1] != pytest.approx(before[1])


def test_a_preference_that_learned_nothing_gives_no_figure(tmp_path, encoder_folder):
    path, context = judged(tmp_path / "a.jsonl", signal=False), tiny.context()
    with path.open("a") as file:
        print(json.dumps(json.loads(path.read_text().split("\n")[0]) | {"winner": ""}), file=file)
    with pytest.raises(UserError, match=r"better than chance.*Left out 1 rows"):
        context.metric(f"preference:judgments={path},model={encoder_folder}").check(context)


@pytest.mark.filterwarnings("ignore:.*judge")
def test_they_conform_and_daemon_fits_them(tmp_path, small, encoder_folder, tiny_folder):
    save_classifier(tmp_path, num_labels=1)
    tiny.model(n_positions=512).save_pretrained(tmp_path / "judge")
    tiny.shared_tokenizer().save_pretrained(tmp_path / "judge")
    learned = [
        f"classifier:model={tmp_path}",
        f"preference:judgments={judged(tmp_path / 'a.jsonl')},model={encoder_folder}",
    ]
    judge = f"judge:model={tmp_path / 'judge'},max-new-tokens=1"
    for spec in [*learned, f"bertscore:model={encoder_folder}", judge]:
        check_metric(spec, model=tiny_folder)
    small |= {"constraints": learned, "metrics": learned, "decoders": ["daemon:candidates=4"]}
    row = (results := daemon_eval.run(**small)).rows[1]
    assert "cross-validation, its accuracy is 100.0" in " ".join(results.notes)
    assert [each.metric for each in row.fit.fit.constraints] == list(row.fitted) == learned
    assert all(each.mu != 0 for each in row.fit.fit.constraints)
