import json
import subprocess
import sys

import pytest

from daemon_eval import Document, Pair, UserError
from daemon_eval_plugins.corpora import files
from daemon_eval_plugins.corpora.files import Files


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content, **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return list(Files(str(tmp_path / name), **options).read())

    return write_and_read


def test_a_folder_is_read_in_order_without_hidden_or_other_files(tmp_path):
    (tmp_path / "a").mkdir()
    for name in ["b.txt", "a/c.TXT", "._b.txt", "README.md"]:
        (tmp_path / name).write_text(name)
    (tmp_path / "c.jsonl").write_text('{"text": "row"}')
    assert [row.text for row in Files(str(tmp_path)).read()] == ["a/c.TXT", "b.txt", "row"]


def test_pairs_are_found_and_their_columns_do_not_show_the_reference(read):
    table = " Prompt ;COMPLETION;Text;topic\n;;;\nIt was; null;It was null;x\n"
    assert read("a.csv", table) == [Document(""), Pair("It was", " null", {"topic": "x"})]


def test_named_fields_are_read(read):
    row = {"turns": [{"say": "Hi", "by": "me"}, {"say": "Hello"}], "chat": 7}
    fields = {"prompt_field": "turns.0.say", "reference_field": "turns.1.say"}
    (pair,) = read("a.jsonl", json.dumps(row), **fields, document_field="chat")
    assert pair == Pair("Hi", "Hello", {"turns": [{"by": "me"}, {}], "chat": 7}, "7")
    titled = read("a.csv", "My export\nid;words\n1;a, b\n", text_field="words")
    assert titled == [Document("a, b", {"id": "1"})]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "id;words\n1;a\n", {}, "Its columns: 'id', 'words'.*text-field"),
        ("a.csv", "prompt,text\na,b\n", {}, "no column for the reference"),
        ("a.csv", "text\na\n", {"document_field": "book"}, "no field 'book'"),
        ("a.csv", "text\na\n", {"text_field": "text", "prompt_field": "text"}, "not both"),
        ("a.txt", "a", {"text_field": "body"}, "running text"),
        ("a.txt", "a\0b\0", {}, "not UTF-8"),
    ],
)
def test_a_file_that_does_not_match_the_options_is_refused(read, name, content, options, message):
    with pytest.raises(UserError, match=message):
        read(name, content, **options)


@pytest.mark.parametrize("name", ["gone.txt", "gone.csv", "gone.parquet", "gone"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(UserError, match=f"no file or folder .*{name}"):
        list(Files(str(tmp_path / name)).read())


def test_a_folder_without_text_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no file"):
        list(Files(str(tmp_path)).read())


def test_a_huge_text_is_read_in_parts(read, monkeypatch):
    monkeypatch.setattr(files, "_PART_CHARACTERS", 20)
    assert read("a.txt", "one line\n" * 10) == [Document("one line\n" * 10)]
    assert read("a.txt", "one line\n" * 90) == [Document("one line\n" * 3)] * 30


def test_the_published_benchmark_needs_no_options(test_data):
    pairs = list(Files(str(test_data / "gpt2xl_contrastive_search.json")).read())
    assert len(pairs) == 1314
    assert all(isinstance(pair, Pair) and pair.prompt and pair.reference for pair in pairs)


def test_importing_the_corpora_loads_nothing_heavy():
    script = (
        "import sys, daemon_eval.corpus.split, daemon_eval.corpus.memory\n"
        "from daemon_eval_plugins.corpora import files, hub, sotu, wikitext\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"torch", "transformers", "datasets", "pandas", "pyarrow", "numpy"}
