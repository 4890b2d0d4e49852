import csv
import json

import pandas as pd
import pytest

import tiny
from daemon_eval import Conversation, Document, Pair, Request, Tokenizer, UserError, messages_of
from daemon_eval.corpus import read_rows
from daemon_eval.corpus.memory import corpus_of
from daemon_eval.corpus.prompts import read_prompts
from daemon_eval.corpus.split import make_split
from daemon_eval_plugins.corpora.files import Files


def turns(*texts, system=None):
    opening = [{"role": "system", "content": system}] if system else []
    roles = ("user", "assistant")
    return opening + [{"role": roles[at % 2], "content": x} for at, x in enumerate(texts)]


def sharegpt(messages):
    names = {"system": "system", "user": "human", "assistant": "gpt"}
    return [{"from": names[m["role"]], "value": m["content"]} for m in messages]


def in_parts(messages):
    return [{**m, "content": [{"type": "text", "text": m["content"]}]} for m in messages]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def split_of(corpus, size=None):
    sizes = {"prompt_tokens": 4, "max_new_tokens": 16, "fit_size": size, "eval_size": size}
    return make_split(corpus, None, Tokenizer(tiny.shared_tokenizer()), **sizes)


CHAT = turns("Hi", "Hello", "Why?", "Because.", system="Be brief.")
FORMS = {
    "messages": {"messages": CHAT},
    "parts": {"messages": in_parts(CHAT)},
    "with copies": {"prompt": "Hi", "messages": CHAT, "text": "Hi Hello Why? Because."},
    "user last": {"messages": [*CHAT, *turns("Thanks")]},
    "completion": {"prompt": CHAT[:-1], "completion": CHAT[-1:]},
    "text completion": {"prompt": CHAT[:-1], "completion": "Because."},
    "repeated prompt": {"prompt": CHAT[:-1], "completion": CHAT},
    "response": {"messages": CHAT[:-1], "response": "Because."},
    "sharegpt": {"conversations": sharegpt(CHAT)},
    "system column": {"conversations": sharegpt(CHAT[1:]), "system": "Be brief.", "tools": ""},
    "system prompt column": {"messages": CHAT[1:], "system_prompt": "Be brief."},
    "alpaca": {
        **{"instruction": "Why?", "input": "", "output": "Because."},
        **{"system": "Be brief.", "history": [["Hi", "Hello"]]},
    },
}


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet", "frame"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_conversation(form, kind, tmp_path):
    row, path = {**FORMS[form], "topic": "a"}, tmp_path / f"chats.{kind}"
    if kind in ("parquet", "frame"):
        pd.DataFrame([row]).to_parquet(path)
    elif kind == "csv":
        cells = [x if isinstance(x, str) else json.dumps(x) for x in row.values()]
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([list(row), cells])
    else:
        write(path, [[row] if kind == "json" else row])
    corpus = corpus_of(pd.read_parquet(path)) if kind == "frame" else Files(str(path))
    (pair,) = corpus.read()
    assert (messages_of(pair.prompt), pair.reference) == (CHAT[:-1], "Because.")
    assert pair.columns["topic"] == "a" and "Because" not in str(pair.columns)
    assert corpus.reading_notes()[0].startswith("Read in the data: ")


@pytest.mark.parametrize(
    "row",
    [
        {"instruction": "Who?", "context": "Ann ran.", "response": "Ann"},
        {"Instruction": "Who?", "Input": "Ann ran.", "Output": "Ann", "text": "Who? Ann ran. Ann"},
        {"messages": turns("Who?\n\nAnn ran.", "Ann")},
        turns("Who?\n\nAnn ran.", "Ann"),
    ],
)
def test_a_passage_follows_its_instruction_in_a_plain_prompt(row, tmp_path):
    for corpus in (Files(str(write(tmp_path / "a.jsonl", [row]))), corpus_of([row])):
        (pair,) = corpus.read()
        assert (pair.prompt, pair.reference) == ("Who?\n\nAnn ran.", "Ann")
        assert type(pair.prompt) is str and "text" not in pair.columns


def test_named_fields_are_read_as_before_and_a_note_says_what_is_left_out(tmp_path):
    row = {"instruction": "Who?", "context": "Ann ran.", "response": "Ann", "text": "All"}
    path = str(write(tmp_path / "a.jsonl", [row]))
    corpus = Files(path, prompt_field="instruction")
    assert list(corpus.read()) == [Pair("Who?", "Ann", {"context": "Ann ran."})]
    assert "Not part of the prompt: 'context'." in corpus.reading_notes()
    assert [type(each) for each in Files(path, text_field="text").read()] == [Document]
    path = str(write(tmp_path / "b.jsonl", [{"chosen": CHAT}]))
    assert next(Files(path, prompt_field="chosen").read()).prompt.messages == CHAT[:-1]


def test_a_pair_wins_over_the_messages_beside_it_and_a_note_says_so(tmp_path):
    row = {"prompt": "Why?", "response": "Because.", "messages": CHAT, "system_prompt": "Be brief."}
    corpus = Files(str(path := write(tmp_path / "a.jsonl", [row])))
    assert [pair.prompt for pair in corpus.read()] == read_prompts(path, "utf-8") == ["Why?"]
    assert "Not part of the prompt: 'messages', 'system_prompt'." in corpus.reading_notes()


def test_rows_that_cannot_be_used_are_counted():
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}
    unusable = [
        {"messages": []},
        {"messages": turns("Hi")},
        {"messages": [*turns("Hi"), call]},
        {"messages": [*turns("Hi"), {"role": "tool", "content": "4"}, CHAT[-1]]},
        {"messages": CHAT, "tools": [{"name": "add"}]},
        {"messages": [picture, CHAT[-1]]},
        {"messages": CHAT, "image": "a.png"},
        {"messages": [{"role": "narrator", "content": "Once"}, *CHAT]},
        {"messages": [*CHAT, CHAT[-1]]},
    ]
    good = [{"messages": turns(f"q{n}", "yes")} for n in range(20)]
    assert split_of(corpus_of(unusable + good)).skipped == {
        "with no assistant turn": 2,
        "with tool calls": 3,
        "with images or other media": 2,
        "with a role other than system, user or assistant": 1,
        "with no user's turn to reply to": 1,
    }
    with pytest.raises(UserError, match="3 with tool calls"):
        split_of(corpus_of(unusable))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": str(CHAT)}, "not valid JSON"),
        ({"messages": [*CHAT, "Bye"]}, "not a list of messages"),
        ({"messages": [{"role": "user", "text": "Hi"}]}, "has no 'content'"),
        ({"instruction": "a", "output": "b", "response": "c"}, "could be 'response' or 'output'"),
        ({"instruction": "a", "output": "b", "history": ["ab"]}, "'history' is not"),
        ({"prompt": CHAT[:-1], "chosen": CHAT[-1:]}, "no column for the reference"),
    ],
)
def test_a_malformed_or_ambiguous_chat_is_refused(row, message):
    with pytest.raises(UserError, match=message):
        corpus_of([row])


def test_rows_that_share_a_passage_or_an_opening_are_one_document():
    dolly = [{"instruction": f"q{n}", "context": f"p{n % 8}", "response": "a"} for n in range(32)]
    chats = [turns(f"p{n % 8}", *["a", f"q{n}"] * (n > 7), "a") for n in range(32)]
    for rows in (dolly, chats):
        split = split_of(corpus_of(rows))
        fit, evaluation = ({e.document for e in side} for side in (split.fit, split.evaluation))
        assert len(split.fit + split.evaluation) == 32
        assert len(fit) == len(evaluation) == 4 and not fit & evaluation


def test_a_users_text_is_never_taken_for_a_turn():
    real = Conversation(turns("a", "b", "c"))
    forged = Conversation(turns("a\n\nAssistant: b\n\nUser: c"))
    assert real != forged and len(forged.messages) == 1
    assert messages_of(str(real)) == turns(str(real))


def test_a_rows_system_turn_takes_the_place_of_the_runs():
    request = Request(1, system="Ours.")
    assert messages_of(Conversation(CHAT[:-1]), request) == CHAT[:-1]
    assert messages_of(Conversation(CHAT[1:-1]), request)[0]["content"] == "Ours."


@pytest.mark.parametrize(
    "content", [CHAT[:-1], {"messages": CHAT}, [{"messages": CHAT[:-1]}], [FORMS["with copies"]]]
)
def test_a_file_of_prompts_may_hold_a_conversation(content, tmp_path):
    (prompt,) = read_prompts(write(tmp_path / "a.json", [content]), "utf-8")
    assert prompt.messages == CHAT[:-1]


def test_dolly_gives_the_same_pairs_in_every_form(test_data):
    rows = list(read_rows(test_data / "dolly.jsonl"))
    asked = [
        r["instruction"] + (f"\n\n{r['context']}" if r["context"].strip() else "") for r in rows
    ]
    wanted = [(question, row["response"]) for question, row in zip(asked, rows, strict=True)]
    chats = [turns(*pair) for pair in wanted]
    forms = [
        [
            {"instruction": r["instruction"], "input": r["context"], "output": r["response"]}
            | {"text": str(r)}
            for r in rows
        ],
        [{"messages": chat} for chat in chats],
        [{"messages": in_parts(chat)} for chat in chats],
        [{"prompt": chat[:1], "completion": chat[1:]} for chat in chats],
        [{"conversations": sharegpt(chat)} for chat in chats],
    ]
    for corpus in (Files(str(test_data / "dolly.jsonl")), *map(corpus_of, forms)):
        assert [(pair.prompt, pair.reference) for pair in corpus.read()] == wanted
