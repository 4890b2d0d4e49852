import json
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
from transformers.utils import chat_template_utils

import daemon_eval
import tiny
from daemon_eval import Backend, Continuation, Model, Request, Tokenizer, UserError
from daemon_eval.cli import main
from daemon_eval.runtime.context import RunContext

PLAIN = "{% for m in messages %}{{ m.content }}:{% endfor %}"
OPENS = PLAIN + "<think>\n"
OPTIONAL = PLAIN + "{% if enable_thinking is false %}<think></think>{% endif %}"
PAIRS = list(zip(tiny.documents(40, words=4), tiny.documents(40, words=8, seed=1), strict=True))
REASONING = "hmm\n\nhmm " * 4


def published(name):
    """A model's real template, from the copies that TRL ships."""
    if (trl := find_spec("trl")) is None:
        pytest.skip("TRL is not installed")
    return (Path(trl.origin).parent / "chat_templates" / f"{name}.jinja").read_text("utf-8")


def read_by_model(template):
    words, seen = tiny.tokenizer(chat_template=template), []

    def watch(ids, logits):
        seen.append(words.decode(ids[0]))
        return logits

    backend = tiny.backend(tiny.model("llama", max_position_embeddings=2048), words)
    backend.sample(tiny.prompts("Why?"), Request(1, chat=True, processors=(lambda: watch,)))
    assert "Why?" in seen[0]
    return seen[0]


def saved_model(folder, template):
    tiny.model("llama").save_pretrained(folder)
    tiny.tokenizer(chat_template=template).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return saved_model(tmp_path_factory.mktemp("chat"), OPTIONAL)


@pytest.fixture(scope="module")
def reasoner(tmp_path_factory):
    return saved_model(tmp_path_factory.mktemp("reasoner"), OPENS)


@pytest.fixture
def chat(chat_model, encoder_folder):
    """Settings with the default constraints."""
    return {
        "model": chat_model,
        "backend": "transformers:dtype=float32",
        "encoder": encoder_folder,
        "data": PAIRS,
        "max_new_tokens": 8,
        "fit_size": 8,
        "progress": False,
    }


def writing(*texts):
    """A backend whose candidates are these texts in turn, at a cost of 50 tokens each."""

    @dataclass
    class Scripted(Backend):
        @property
        def tokenizer(self):
            return self.model.tokenizer

        def sample(self, prompts, request):
            own = [request.before_stop(texts[n % len(texts)]) for n in range(request.count)]
            return [[Continuation(text, generated_tokens=50) for text in own] for _ in prompts]

    return Scripted


def fitted(saved):
    return {each.metric for each in saved.fit.constraints}


def test_daemon_on_a_chat_truncates_and_leaves_the_entropy_alone(chat):
    decoders = ["daemon:candidates=2", "daemon-paper:candidates=2,max-steps=2"]
    metrics = ["tok-rep-8", "exp-entropy"]
    data = [(prompt, f"the the the the the {reply}") for prompt, reply in PAIRS]  # no target is 0
    results = daemon_eval.run(
        **chat | {"data": data}, decoders=decoders, metrics=metrics, eval_size=8
    )
    ours, paper = (results[name] for name in decoders)
    assert "min-p:p=0.04" in ours.fit.fit.parameters["proposal"]
    assert list(ours.fitted) == ["tok-rep-8"]
    assert paper.fit.fit.parameters["proposal"] == "sample"
    assert list(paper.fitted) == metrics


@pytest.mark.parametrize(
    ("decoder", "given", "proposal", "has_entropy"),
    [
        (",proposal=sample", {}, "sample", False),
        ("", {"constraints": ["default", "tok-rep-8"]}, "min-p:p=0.04", False),
        ("", {"constraints": ["default", "exp-entropy"]}, "min-p:p=0.04", True),
        ("", {"constraints": ["default", "exp-entropy:at-most=900"]}, "min-p:p=0.04", True),
        (",fit-for=likelihood", {}, "sample", True),
        ("", {"chat": False}, "sample", True),
    ],
)
def test_what_the_user_names_is_kept(chat, decoder, given, proposal, has_entropy):
    decoder = f"daemon:candidates=2,temperature=1,topic=0,end=0{decoder}"
    saved = daemon_eval.fit(decoder, **chat, **given)
    assert saved.fit.parameters["proposal"] == proposal
    assert ("exp-entropy" in fitted(saved)) == has_entropy


def test_a_chat_is_not_heated_to_meet_a_target(chat):
    module = tiny.model("llama", initializer_range=0.6)
    words = tiny.tokenizer(chat_template=PLAIN)
    lower = chat | {"model": (module, words), "fit_size": 20, "max_new_tokens": 16}

    class Surprise(daemon_eval.TextMetric):
        """A higher temperature raises it, as it does a text's variety."""

        def score(self, texts, context):
            return [-text.logprob / max(1, len(text.token_ids)) for text in texts]

    constraints = [Surprise, "Surprise:at-least=4"]
    saved = daemon_eval.fit("daemon:candidates=4,end=0", **lower, constraints=constraints)
    assert saved.fit.parameters["temperature"] <= 1


@pytest.mark.parametrize("name", ["qwen3", "smollm3"])
def test_thinking_is_off_where_the_template_allows(name):
    assert read_by_model(published(name)).rstrip().endswith("<think>\n\n</think>")


@pytest.mark.parametrize("name", ["llama3_2", "smollm3", "gptoss"])
def test_a_template_gives_the_same_prompt_every_day(monkeypatch, name):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return cls(2041, 3, 2)

    today = read_by_model(published(name))
    monkeypatch.setattr(chat_template_utils, "datetime", Later)
    assert read_by_model(published(name)) == today


@pytest.mark.parametrize(
    ("name", "options", "end"),
    [
        ("deepseek_r1_distill", {}, "<think>\n</think>\n\n"),
        ("gptoss", {}, "<|start|>assistant<|channel|>final<|message|>"),
        ("qwen3", {"enable_thinking": True}, "assistant\n<think>\n\n</think>\n\n"),
        ("qwen3_instruct_2507_v2", {}, "<|im_start|>assistant\n"),
    ],
)
def test_an_answer_is_scored_where_answers_stand(name, options, end):
    words = Tokenizer(tiny.tokenizer(chat_template=published(name)))
    before, _ = words.encode_pair("Why?", "Yes", Request(4, chat=True, template_options=options))
    assert words.inner.decode(before).endswith(end)


@pytest.mark.parametrize(
    "text",
    [
        f"<think>{REASONING}</think>\n\ngood morning",
        f"<|channel|>analysis<|message|>{REASONING}<|end|><|start|>assistant"
        "<|channel|>final<|message|>good morning",
    ],
)
def test_the_answer_is_taken_before_the_text_is_cut(chat_model, text):
    answer = daemon_eval.generate("a", model=chat_model, backend=writing(text), max_new_tokens=6)
    assert answer == "good morning"


def test_only_the_answers_are_fitted_and_the_reasoning_is_paid_for(chat, reasoner):
    backend = writing(f"{REASONING}</think>old old old", f"{REASONING}</think>a new road", "hmm a")
    settings = chat | {"model": reasoner, "backend": backend, "constraints": ["tok-rep-8"]}
    decoder = "daemon:candidates=3,temperature=1"
    results = daemon_eval.run(**settings, decoders=[decoder], metrics=["tok-rep-8"], eval_size=8)
    texts = {each["text"] for each in results.texts if each["row"] == decoder}
    assert texts <= {"old old old", "a new road"}
    assert results[decoder].generated_tokens == 8 * 3 * 50
    assert "8 of 32 candidates never finished" in " ".join(results[decoder].fit.fit.notes)


@pytest.mark.parametrize("decoder", ["sample", "beam", "sir:metrics=[tok-rep-8],mu=[1]"])
def test_unfinished_reasoning_is_an_empty_answer(reasoner, decoder):
    with pytest.warns(UserWarning, match="2 of 2 answers are empty.*--max-new-tokens"):
        answers = daemon_eval.generate(["a", "the"], decoder, model=reasoner, max_new_tokens=4)
    assert answers == ["", ""]


def test_a_reasoner_has_no_perplexity_and_no_fit_without_an_answer(chat, reasoner):
    settings = chat | {"model": reasoner, "constraints": ["tok-rep-8"]}
    row = daemon_eval.run(**settings, decoders=["sample"], metrics=["length"], eval_size=8)[
        "sample"
    ]
    assert row.perplexity is None
    with pytest.raises(UserError, match=r"still reasoning after 8 tokens.*--max-new-tokens"):
        daemon_eval.fit(**settings)


def test_a_stop_ends_the_answer_and_not_the_reasoning(reasoner):
    context = RunContext(Model(reasoner), Request(16, stops=("\n\n",)), "Scripted")
    context.registry.adopt("backend", writing(f"{REASONING}</think>\n\ngood morning\n\nship"))
    # lm-eval applies the template itself, so its prompt is what opens the reasoning.
    ((answer,),) = context.sample(tiny.prompts("Why?<think>\n"), context.request)
    assert answer.text == "good morning"


def test_a_document_that_shows_the_marks_keeps_them(small):
    text = "a</think>b"
    settings = small | {"backend": writing(text), "decoders": ["sample"], "metrics": ["length"]}
    results = daemon_eval.run(**settings | {"max_new_tokens": 16})
    assert results.texts[-1]["text"] == text


def test_template_options_are_typed_and_reach_the_template(tmp_path, capsys):
    check = "n == 2 and on is true and word == 'a=b'"
    template = "{% if not (" + check + ") %}{{ raise_exception('lost') }}{% endif %}" + PLAIN
    command = ["generate", "a", "--model", saved_model(tmp_path, template), "--max-new-tokens", "2"]
    options = [f"--template-option={each}" for each in ("n=2", "on=True", "word=a=b")]
    assert main([*command, *options]) == 0
    assert main([*command, *options[:2]]) != 0
    assert "lost" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"template_options": {"enable_thinkng": True}}, "no option 'enable_thinkng'"),
        ({"template_options": {"messages": []}}, "no option 'messages'"),
        ({"template_options": "enable_thinking=true"}, "Give a mapping"),
        ({"template_options": {"enable_thinking": True}, "chat": False}, "needs a chat"),
    ],
)
def test_template_options_that_would_do_nothing_are_refused(chat, given, message):
    with pytest.raises(UserError, match=message):
        daemon_eval.fit(**chat, **given)


def test_stored_work_is_kept_apart_by_the_template_options(chat, tmp_path):
    settings = chat | {"decoders": ["greedy"], "metrics": ["length"], "eval_size": 8}
    off, on = (
        daemon_eval.run(**settings, out=tmp_path, template_options=options)
        for options in ({}, {"enable_thinking": True})
    )
    assert on.settings["template_options"] == {"enable_thinking": True}
    assert [each["text"] for each in on.texts] != [each["text"] for each in off.texts]


def test_a_fit_holds_for_its_template_options(chat, tmp_path):
    path, thinking = tmp_path / "mu.json", {"enable_thinking": True}
    settings = chat | {"constraints": ["tok-rep-8"], "out": path}
    daemon_eval.fit("daemon:temperature=1,end=0", **settings, template_options=thinking)
    decoder = f"daemon:fit={path}"
    assert daemon_eval.Generator(decoder).context.request.template_options == thinking
    with pytest.raises(UserError, match="holds for the template options"):
        daemon_eval.Generator(decoder, template_options={})

    older = json.loads(path.read_text("utf-8"))
    del older["conditions"]["template_options"]
    path.write_text(json.dumps(older), "utf-8")
    with pytest.raises(UserError, match=r"was made on .* reasoning"):
        daemon_eval.Generator(decoder)


@pytest.mark.parametrize(
    ("pair", "is_chat", "reference"),
    [
        (("Why {}?", "Because"), False, " Because"),
        (("Почему {}?", "Да"), False, " Да"),
        (("Why {}?", "Because"), True, "Because"),
        (("Why {}?\n", "Because"), False, "Because"),
        (("{}为什么", "因为"), False, "因为"),
    ],
)
def test_a_reference_is_not_glued_to_its_prompt(chat, pair, is_chat, reference):
    data = [(pair[0].format(number), pair[1]) for number in range(40)]
    settings = chat | {"data": data, "chat": is_chat, "decoders": [], "metrics": ["length"]}
    results = daemon_eval.run(**settings, eval_size=8)
    assert {each["reference"] for each in results.texts} == {reference}
    assert not any("no space" in note for note in results.notes)
