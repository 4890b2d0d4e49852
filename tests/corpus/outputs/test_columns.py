"""Which columns `score` reads, and what it does with rows that are not whole."""

import json

import pandas
import pytest

import daemon_eval
import tiny
from daemon_eval import UserError
from daemon_eval.cli import main

PROMPTS = tiny.documents(16, 6)
HUMAN, OWN = ([f" {text}." for text in tiny.documents(16, n, seed=n)] for n in (20, 12))


@pytest.fixture
def score(tiny_folder, tmp_path):
    def written_and_scored(columns, **given):
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return daemon_eval.score_files(
            tmp_path / "a.jsonl", model=tiny_folder, metrics=["length"], **given
        )

    return written_and_scored


def lengths(results):
    return [row.metrics["length"].value for row in results.rows]


@pytest.mark.parametrize(
    "model", ["generation", "response", "model_output", "llm_answer", "llama3"]
)
def test_it_asks_whose_text_the_output_column_holds(score, model):
    table = {"prompt": PROMPTS, "output": HUMAN, model: OWN}
    with pytest.raises(UserError, match=f"'output' or '{model}'.*--text-field"):
        score(table)
    assert lengths(score(table, text_field=model, reference_field="output")) == [20, 12]


def test_it_says_which_columns_it_read(score):
    results = score({"Prefix": PROMPTS, "response": HUMAN, "generation": OWN, "output_id": PROMPTS})
    assert lengths(results) == [20, 12]
    assert results.notes[0].endswith(
        "text from 'generation', the prompt from 'Prefix', the reference from 'response'."
    )


def test_it_asks_for_a_prompt_under_another_name(score):
    with pytest.raises(UserError, match="--prompt-field"):
        score({"question": PROMPTS, "output": OWN})
    assert "no prompt" in score({"question": PROMPTS, "output": OWN}, prompt_field="").notes[0]


@pytest.mark.parametrize(("column", "values"), [("System", "ab"), ("temp", [0.5, 1.0])])
def test_several_systems_in_one_table_need_by(score, column, values, tiny_folder, tmp_path, capsys):
    table = {"prompt": PROMPTS * 2, "output": HUMAN + OWN, column: sorted([*values] * 16)}
    with pytest.raises(UserError, match=f"--by '{column}'"):
        score(table)
    flags = ["--by", column, "--metric=length", f"--tokenizer={tiny_folder}", "--json"]
    assert main(["score", str(tmp_path / "a.jsonl"), *flags]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert {row["name"]: row["metrics"]["length"]["value"] for row in rows} == {
        str(values[0]): 20,
        str(values[1]): 12,
    }
    assert lengths(score(table, by="")) == [16]


@pytest.mark.parametrize("key", ["prompt", "reference"])
def test_systems_are_noticed_without_prompts_or_with_some_rows_missing(score, key):
    table = {key: PROMPTS + PROMPTS[:12], "output": HUMAN + OWN[:12], "run": [*"a" * 16, *"b" * 12]}
    with pytest.raises(UserError, match="--by 'run'"):
        score(table)


def test_several_samples_of_one_system_are_pooled(score):
    table = {"prompt": PROMPTS * 2, "output": HUMAN + OWN, "seed": [0] * 16 + [1] * 16}
    assert lengths(score(table | {"model": ["gpt2"] * 32})) == [16]


@pytest.mark.parametrize("failure", [None, {"status_code": 429, "body": {"error": {}}}])
def test_a_batch_apis_failed_requests_are_missing_and_not_empty(score, failure, tmp_path):
    replies = [{"body": {"choices": [{"message": {"content": text}}]}} for text in OWN[1:]]
    table = {"custom_id": [f"r{n}" for n in range(16)], "response": [failure, *replies]}
    path = "response.body.choices.0.message.content"
    results = score(table, text_field=path, prompt_field="custom_id", out=tmp_path / "out")
    for found in (
        results,
        daemon_eval.score_files(tmp_path / "out"),
        score(table, text_field=path),
    ):
        (row,) = found.rows
        assert (row.metrics["length"].value, row.metrics["length"].missing, row.empty) == (12, 1, 0)


@pytest.mark.parametrize("name", ["a.json", "a.xlsx"])
def test_parallel_lists_and_workbooks_are_scored(name, tiny_folder, tmp_path):
    table, path = {"prompt": PROMPTS, "reference": HUMAN, "output": OWN}, tmp_path / name
    if name.endswith("json"):
        path.write_text(json.dumps({"arguments": {"seed": 0}, **table}))
    else:
        pandas.DataFrame(table).to_excel(path, startrow=2, index=False)
    results = daemon_eval.score_files(path, model=tiny_folder, metrics=["length"])
    assert [text["text"] for text in results.texts] == HUMAN + OWN


def test_lists_of_two_lengths_and_several_sheets_are_named(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"prompt": PROMPTS, "output": OWN[1:]}))
    with pytest.raises(UserError, match="'prompt' has 16, 'output' has 15"):
        daemon_eval.score_files(tmp_path / "a.json")
    with pandas.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        for sheet in ("old", "new"):
            pandas.DataFrame({"output": OWN}).to_excel(workbook, sheet_name=sheet)
    with pytest.raises(UserError, match="several sheets: 'old', 'new'"):
        daemon_eval.score_files(tmp_path / "a.xlsx")
    (tmp_path / "a.xlsx").write_text("prompt,output")
    with pytest.raises(UserError, match="not a whole"):
        daemon_eval.score_files(tmp_path / "a.xlsx")


def test_a_row_with_no_reference_is_skipped_and_counted(score):
    results = score({"prompt": PROMPTS, "reference": ["", *HUMAN[1:]], "output": OWN})
    assert [row.texts for row in results.rows] == [15, 15]
    assert "1 rows with an empty reference" in repr(results)


def test_half_a_character_is_replaced_and_counted(score):
    results = score({"prompt": PROMPTS, "output": [" cut \ud83d", *OWN[1:]]})
    assert results.texts[0]["text"] == " cut \ufffd"
    assert "1 rows hold half a character" in repr(results)
