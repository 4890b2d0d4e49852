"""Questions and their answers are read alike from any kind of file, and from memory."""

import datetime

import pytest
from pandas import DataFrame

from daemon_eval import UserError
from daemon_eval.corpus.answers import read_answers

TABLE = DataFrame({"prompt": ["When?", "How much?"], "answer": [1969.0, 3.5], "topic": ["a", "b"]})
WRITERS = {
    "jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "json": lambda path: TABLE.to_json(path, orient="records"),
    "xlsx": lambda path: TABLE.to_excel(path, index=False),
    "parquet": TABLE.to_parquet,
    "csv": lambda path: path.write_text(
        "My quiz\n\nQuestion;Answer;topic\nWhen?; 1969 ;a\n;;\nHow much?;3.5;b\n"
    ),
}
EXPECTED = [("When?", "1969", {"topic": "a"}), ("How much?", "3.5", {"topic": "b"})]


def read(source, encoding="utf-8"):
    return [(e.prompt, e.reference, e.columns) for e in read_answers(source, encoding)]


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_examples(tmp_path, kind):
    WRITERS[kind](path := tmp_path / f"quiz.{kind}")
    assert read(path) == read(str(path)) == EXPECTED


def test_so_do_a_table_and_dicts_in_memory():
    assert read(TABLE) == read(TABLE.to_dict("records")) == EXPECTED


def test_the_encoding_is_used(tmp_path):
    (path := tmp_path / "quiz.csv").write_text("prompt,answer\nWho?,Brontë\n", "cp1252")
    assert read(path, "cp1252") == [("Who?", "Brontë", {})]


def test_zero_and_false_are_answers():
    assert [answer for _, answer, _ in read([("a", 0), ("b", False)])] == ["0", "False"]


def test_a_decoder_cannot_see_the_answers():
    (example,) = read_answers([{"prompt": "Where?", "answers": ["Bombay", "", "Mumbai"]}])
    assert example.reference == "Bombay || Mumbai"
    assert "Mumbai" not in repr(example.as_prompt())


def test_a_repeated_question_is_one_document_with_draws_of_its_own():
    first, other, again = read_answers([("a", "1"), ("b", "1"), ("a", "2")])
    assert first.document == again.document != other.document
    assert first.as_prompt() != again.as_prompt()


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ([], "holds no questions"),
        ([("a", "1"), (" ", "2")], "Item 1 of the answers has an empty prompt"),
        ([("a", " ")], "empty answer"),
        ([("a", [])], "empty answer"),
        ([("a", float("nan"))], "empty answer"),
        (DataFrame({"prompt": ["a"], "answer": [None]}, dtype="string"), "empty answer"),
        ([("a", {"text": ["1"]})], "holds a dict"),
        ([{"prompt": "a", "label": "1"}], "no column named answer. Its columns: 'prompt', 'label'"),
        ([{"answer": "1"}], "no column named prompt"),
        ([{"prompt": "a", "answer": "1", "Answer": "2"}], "2 columns named answer"),
        (["a question"], "Item 0 of the answers is 'a question'"),
        ({"a": "1"}, "are a dict"),
        ("absent.csv", "no file or folder absent.csv"),
    ],
)
def test_bad_input_is_named(source, said):
    with pytest.raises(UserError, match=said):
        read_answers(source)


def test_an_answer_that_a_spreadsheet_made_a_date_is_refused(tmp_path):
    table = DataFrame({"prompt": ["When?"], "answer": [datetime.date(2021, 6, 1)]})
    table.to_excel(path := tmp_path / "quiz.xlsx", index=False)
    with pytest.raises(UserError, match=r"line 2: the answer .* is stored as a date"):
        read_answers(path)
