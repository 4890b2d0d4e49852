"""A conversation's history reaches the chat template, whichever way it comes."""

import json
import pickle
from importlib.util import find_spec

import pytest

import daemon_eval
import tiny
from daemon_eval import Conversation, Example, Results, UserError
from daemon_eval.api import chat_template
from daemon_eval.cli import main
from daemon_eval.util.storage import to_json

TEMPLATE = "{% for m in messages %}{{ m.role[0] }}{{ m.content }}:{% endfor %}"
ROLES = ("system", "user", "assistant", "user", "assistant")


def chat(number):
    texts = tiny.documents(5, words=3, seed=number)
    return [{"role": role, "content": text} for role, text in zip(ROLES, texts, strict=True)]


ROWS = [{"messages": chat(n), "kind": "ab"[n % 3 == 0]} for n in range(48)]
HISTORIES = [row["messages"][:-1] for row in ROWS]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    tiny.model("llama", max_position_embeddings=256).save_pretrained(folder)
    tiny.tokenizer(chat_template=TEMPLATE).save_pretrained(folder)
    return {"model": str(folder), "backend": "transformers:dtype=float32", "progress": False}


@pytest.fixture
def settings(model, tmp_path):
    data = write(tmp_path / "chats.jsonl", ROWS)
    return {**model, "data": data, "max_new_tokens": 6, "fit_size": 8, "eval_size": 8}


@pytest.fixture
def templated(monkeypatch):
    """The lists of messages that reach the template, without the harness's own short probes."""
    seen, render = [], chat_template.render

    def recording(tokenizer, turns, options, **flags):
        if turns[-1]["content"] not in ("", "Hello"):
            seen.append(list(turns))
        return render(tokenizer, turns, options, **flags)

    monkeypatch.setattr(chat_template, "render", recording)
    return seen


def only_histories(templated):
    found = templated and all(turns in HISTORIES for turns in templated)
    templated.clear()
    return found


def test_a_run_and_its_stored_folder_keep_the_history(settings, templated, tmp_path):
    decoders = ["sample", "beam", "daemon:candidates=2"]
    scoring = {"metrics": ["exp-entropy"], "constraints": ["tok-rep-8", "exp-entropy"]}
    results = daemon_eval.run(**settings, **scoring, decoders=decoders, out=tmp_path / "run")
    assert only_histories(templated) and results["sample"].perplexity
    assert all(text["messages"] in HISTORIES for text in Results.load(tmp_path / "run").texts)

    again = daemon_eval.score_files(tmp_path / "run", backend=settings["backend"], progress=False)
    assert only_histories(templated)
    for row in results.rows:
        wanted = row.metrics["exp-entropy"].value
        assert again[row.name].metrics["exp-entropy"].value == pytest.approx(wanted, rel=1e-3)

    some = daemon_eval.score_files(tmp_path / "run", where="kind=a", metrics=["length"])
    assert 0 < some["beam"].texts < 8 and some["beam"].generated_tokens is None
    assert {text["columns"]["kind"] for text in some.texts} == {"a"}


@pytest.mark.skipif(not find_spec("trl"), reason="TRL is not installed")
def test_training_reads_the_history(settings, templated, tmp_path):
    options = {"steps": 1, "batch_size": 4, "metrics": ["length"], "where": "kind=a"}
    results = daemon_eval.tune("finetune", **settings, **options, out=tmp_path / "tuned")
    assert only_histories(templated)
    assert {text["columns"]["kind"] for text in results.texts} == {"a"}


def test_hashes_tell_a_conversation_from_its_transcript_and_workers_get_it_whole():
    real = Example(Conversation(HISTORIES[0]), "a", "d")
    plain = Example(str(real.prompt), "a", "d")
    assert real.as_prompt().id != plain.as_prompt().id
    assert to_json(real.as_text()) != to_json(plain.as_text())
    assert pickle.loads(pickle.dumps(real)).prompt.messages == HISTORIES[0]


def test_generate_takes_messages(model, templated, tmp_path, capsys):
    generator = daemon_eval.Generator("greedy", **model, max_new_tokens=6, system="Unused.")
    one, many = generator.generate(HISTORIES[0]), generator.generate(HISTORIES[:2])
    assert isinstance(one, str) and many[0] == one != many[1]
    file = write(tmp_path / "a.jsonl", ROWS[:2])
    flags = [f"--{name}={model[name]}" for name in ("model", "backend")]
    flags += ["--decoder=greedy", "--max-new-tokens=6", "--json"]
    assert main(["generate", "--prompts", str(file), *flags]) == 0
    assert json.loads(capsys.readouterr().out) == many and only_histories(templated)
    with pytest.raises(UserError, match="no user's turn to reply to"):
        generator.generate(chat(0))


def test_notes_say_where_a_conversation_is_not_read_as_asked(settings):
    quick = {**settings, "decoders": ["greedy"], "metrics": ["length"]}
    assert "8 of 8 prompts keep their own" in str(daemon_eval.run(**quick, system="Hi").notes)
    assert "8 conversations as transcripts" in str(daemon_eval.run(**quick, chat=False).notes)


def test_where_picks_the_rows_of_a_run_and_of_a_study(settings, tmp_path):
    quick = {**settings, "decoders": ["greedy"], "metrics": ["length"], "out": tmp_path / "out"}
    (tmp_path / "study.toml").write_text('where = { kind = "b" }')
    (studied,) = daemon_eval.study(tmp_path / "study.toml", **quick)
    runs = [daemon_eval.run(**quick, where=[f"kind={kind}"]) for kind in "ab"]
    kinds = [{text["columns"]["kind"] for text in run.texts} for run in (studied, *runs)]
    assert kinds == [{"b"}, {"a"}, {"b"}]
    assert daemon_eval.run(**quick | {"data": ROWS}, where="kind=b").examples == studied.examples
    assert "Kept 16 of 48 rows of the data, where kind is b." in studied.notes


def test_score_reads_chats(model, templated, tmp_path):
    scoring = {"evaluator": model["model"], **model, "metrics": ["exp-entropy"]}
    replies = [row["messages"][-1]["content"] for row in ROWS[:6]]
    beside = write(tmp_path / "a.jsonl", [{**row, "generation": "a ship"} for row in ROWS[:6]])
    results = daemon_eval.score_files(beside, **scoring, where={"kind": "b"})
    assert [text["text"] for text in results.texts] == [replies[0], replies[3], *["a ship"] * 2]
    assert only_histories(templated)

    logs = write(tmp_path / "b.jsonl", ROWS[:6])
    with pytest.raises(UserError, match="--text-field 'messages'"):
        daemon_eval.score_files(logs, **scoring)
    for results in (
        daemon_eval.score_files(logs, text_field="messages", **scoring),
        daemon_eval.score(replies, HISTORIES[:6], **scoring),
    ):
        assert [text["text"] for text in results.texts] == replies
    assert only_histories(templated)

    apart = [
        {"system_prompt": turns[0]["content"], "messages": turns[1:], "generation": "a ship"}
        for turns in HISTORIES[:2]
    ]
    daemon_eval.score_files(write(tmp_path / "d.jsonl", apart), **scoring)
    assert only_histories(templated)

    dolly = {"instruction": "Who?", "context": "Ann ran.", "response": "Ann", "generation": "Bo"}
    (_, text) = daemon_eval.score_files(write(tmp_path / "c.jsonl", [dolly]), **scoring).texts
    assert (text["prompt"], text["reference"], text["text"]) == ("Who?\n\nAnn ran.", "Ann", "Bo")


def pairs(words, prompt_words=3):
    """Every word is one token."""
    return [(f"{n}" + " the" * prompt_words, " ship" * words(n)) for n in range(40)]


def length_of(**settings):
    def silent(prompts):
        return ["."] * len(prompts)

    return daemon_eval.run(**settings, decoders=[silent], metrics=["length"])


@pytest.mark.parametrize(
    ("data", "given", "length"),
    [
        (pairs(lambda n: 5), {}, 64),
        (pairs(lambda n: 900 if n == 7 else 100), {}, 128),
        (pairs(lambda n: 100), {"max_new_tokens": 64}, 64),
        (pairs(lambda n: 900), {}, 224),
        (pairs(lambda n: 900, prompt_words=130), {}, 96),
        (tiny.documents(40, words=200), {}, 64),
    ],
)
def test_the_default_length_suits_the_references_and_the_context(model, data, given, length):
    results = length_of(**model, data=data, **given)
    assert results.settings["max_new_tokens"] == length
    is_chosen = not given and isinstance(data[0], tuple)
    assert (f"The length limit is {length} tokens" in str(results.notes)) == is_chosen


def test_a_fit_and_a_later_run_agree_on_the_length(model):
    data = pairs(lambda n: 70 + n)
    options = {**model, "constraints": ["tok-rep-8"], "fit_size": 8}
    saved = daemon_eval.fit("daemon:candidates=2", **options, data=data)
    length = saved.conditions.max_new_tokens
    assert length == length_of(**model, data=data).settings["max_new_tokens"] == 128
    other = [(f"other {prompt}", " ship") for prompt, _ in data]
    results = daemon_eval.run(
        **model, data=other, decoders=[saved], metrics=["length"], eval_size=8
    )
    assert results.settings["max_new_tokens"] == length
