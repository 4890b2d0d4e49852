import gzip
import json

import pytest

from daemon_eval import UserError
from daemon_eval.corpus import read_rows

ROWS = [{"id": "1", "text": 'Café, body, "fine";\n東京 🙂'}, {"id": "2", "text": "NA"}]
CSV = 'id,text\n1,"Café, body, ""fine"";\n東京 🙂"\n2,NA\n'
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def separated_by(separator):
    return (
        CSV.replace("id,", f"id{separator}")
        .replace("1,", f"1{separator}")
        .replace("2,", f"2{separator}")
    )


SAVED = {
    "clean.csv": CSV,
    "excel.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": separated_by(";"),
    "hint.csv": "sep=;\n" + separated_by(";"),
    "tabs.tsv": separated_by("\t"),
    "spaced.csv": separated_by(", "),
    "title.csv": "Export of May,\n\n" + CSV + "\n\n",
    "named.csv": "Content\n\n" + separated_by(";"),
    "named-excel.csv": "Article,\n" + CSV,
    "joined.csv": CSV.replace("2,NA", "id,text\n2,NA"),
    "joined-excel.csv": "\ufeff" + CSV.replace("2,NA", "\ufeffid,text\n2,NA"),
    "joined.jsonl": "".join("\ufeff" + line for line in LINES.splitlines(keepends=True)),
    "zipped.csv.gz": CSV,
    "lines.jsonl": "\ufeff\n" + LINES.replace("}\n", "}\r\n\r\n"),
    "lines.json": LINES,
    "list.json": json.dumps(ROWS, indent=1),
    "wrapped.json.gz": json.dumps({"version": 1, "data": ROWS}),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_read_the_same_however_people_save_them(tmp_path, name):
    content = SAVED[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert list(read_rows(tmp_path / name)) == ROWS


def test_a_parquet_file_is_read(tmp_path):
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert list(read_rows(tmp_path / "a.parquet")) == ROWS


def test_a_long_cell_and_a_lone_column_with_commas_are_read_whole(tmp_path):
    (tmp_path / "a.tsv").write_text("text\n" + "a, " * 100_000 + "\n")
    assert list(read_rows(tmp_path / "a.tsv")) == [{"text": "a, " * 100_000}]


def test_a_cell_that_reads_like_a_column_name_is_not_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("kind,words\ntext,a\nimage,b\n")
    assert next(read_rows(tmp_path / "a.csv")) == {"kind": "text", "words": "a"}


def test_quoting_can_be_turned_off(tmp_path):
    path = tmp_path / "a.tsv"
    path.write_text('id\ttext\n1\t"Yes," she said.\n')
    with pytest.raises(UserError, match=r"line 2 .*quoted=false"):
        list(read_rows(path))
    assert next(read_rows(path, quoted=False))["text"] == '"Yes," she said.'


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_can_be_read(tmp_path, encoding):
    path = tmp_path / "a.csv"
    path.write_text("text\ncafé\n", encoding=encoding)
    with pytest.raises(UserError, match=r"a\.csv is not UTF-8 .*--encoding cp1252"):
        list(read_rows(path))
    assert list(read_rows(path, encoding)) == [{"text": "café"}]
    for wrong in ("ansi-x", "base64"):
        with pytest.raises(UserError, match=f"Unknown encoding '{wrong}'"):
            list(read_rows(path, wrong))


BROKEN = {
    "more.csv": (CSV + "3,a,b\n", "line 5 does not have the header's 2 cells, but 3"),
    "fewer.csv": ("Title\nid,text\n1,a\nb\n", "line 4 does not have"),
    "open.csv": (CSV + '3,"a\n4,b\n', "line 5 is not a well-formed row"),
    "utf-16.csv": ("text\na\n".encode("utf-16-le").decode(), "is not UTF-8 text"),
    "twice.csv": ("text,text\na,b\n", "2 columns are named 'text'"),
    "cut.jsonl": (LINES + '\n{"text": "a\n', "line 4 is not valid JSON"),
    "number.jsonl": (LINES + "3\n", "line 3 is not a row"),
    "cut.json": ('[\n{"text": "a"},\n]', "line 3 is not valid JSON"),
    "open.json": ('[\n{"text": "a"}\n', "line 3 is not valid JSON"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "plain.csv.gz": (CSV, "Cannot read"),
    "plain.parquet": (CSV, "not a whole Parquet file"),
    "sheet.ods": (CSV, "Cannot tell the format"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_with_its_line(tmp_path, name):
    content, message = BROKEN[name]
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=message) as raised:
        list(read_rows(tmp_path / name))
    assert name in str(raised.value)
