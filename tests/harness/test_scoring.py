import json
from dataclasses import replace

import pytest

import daemon_eval
import tiny
from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval_plugins.backends.transformers import Transformers

PROMPTS, HUMAN = ["the", "a", "our"], [" old ship in town", " long long road", " good morning"]


@pytest.fixture
def words(tiny_folder):
    return {"model": tiny_folder, "metrics": ["tok-rep-8"], "progress": False}


def test_named_lists_are_scored_with_no_model_loaded(words, monkeypatch):
    monkeypatch.setattr(Transformers, "runner", property(lambda _: pytest.fail("loaded")))
    results = daemon_eval.score({"loop": [" a a a a"] * 3, "same": HUMAN}, PROMPTS, HUMAN, **words)
    assert results.to_dataframe()["tok-rep-8"].to_dict() == pytest.approx(
        {"reference": 100 / 9, "loop": 75, "same": 100 / 9}
    )


def test_both_sides_are_cut_to_a_limit_that_is_given(words):
    results = daemon_eval.score([" a a a"] * 3, PROMPTS, [" a" * 6] * 3, max_new_tokens=2, **words)
    assert [row.metrics["tok-rep-8"].value for row in results.rows] == [50, 50]


def test_without_references_there_is_no_human_row(words):
    words["metrics"].append(f"mauve:model={words['model']}")
    results = daemon_eval.score(HUMAN, PROMPTS, **words)
    assert [(row.name, list(row.metrics)) for row in results.rows] == [("texts", ["tok-rep-8"])]


def write(path, order, prompts=PROMPTS):
    rows = [
        {"prefix": prompts[n], "reference": HUMAN[n], "out": {"0": HUMAN[n] * n}} for n in order
    ]
    path.write_text(json.dumps(rows))
    return str(path)


def test_files_are_matched_by_prompt(tiny_folder, tmp_path, capsys):
    files = [write(tmp_path / "a.json", [0, 1, 2]), write(tmp_path / "b.json", [2, 0, 1])]
    flags = ["--text-field=out.0", f"--tokenizer={tiny_folder}", "--metric=diversity", "--json"]
    assert main(["score", *files, *flags]) == 0
    _, one, other = json.loads(capsys.readouterr().out)["rows"]
    assert (one["name"], one["empty"]) == (files[0], 1)
    assert one["metrics"] == other["metrics"]
    assert main(["score", files[0], write(tmp_path / "c.json", [0, 1], "xyz"), *flags]) == 2
    assert "differ in their prompts" in capsys.readouterr().err


def test_lists_of_unequal_length_are_refused(words):
    with pytest.raises(UserError, match="one length"):
        daemon_eval.score(HUMAN[:2], PROMPTS, **words)


def test_a_finished_run_scored_again_gives_its_own_table_and_more(small, tmp_path):
    run = daemon_eval.run(**small, seeds=2, out=tmp_path)
    again = daemon_eval.score_files(tmp_path, metrics=[*small["metrics"], "seq-rep-1"])
    assert again.settings["model"] == small["model"]
    assert [text["text"] for text in again.texts] == [text["text"] for text in run.texts]
    for old, new in zip(run.rows, again.rows, strict=True):
        assert replace(new, metrics={}, standings={}) == replace(old, metrics={}, standings={})
        assert {name: new.metrics[name].value for name in old.metrics} == pytest.approx(
            {name: figure.value for name, figure in old.metrics.items()}, rel=1e-2
        )
        assert "seq-rep-1" in new.metrics


def test_the_text_column_is_never_its_own_reference(words, tmp_path):
    (tmp_path / "a.csv").write_text("prompt,response\nthe, ship\n  \na, road\n")
    results = daemon_eval.score_files(tmp_path / "a.csv", text_field="response", **words)
    assert [row.texts for row in results.rows] == [2]
    assert f"Skipped in {tmp_path / 'a.csv'}: 1 empty." in results.notes


def test_accents_and_line_ends_are_read_as_in_a_corpus(words):
    results = daemon_eval.score([" caf\xe9 cafe\u0301\r\nx y"], ["a"], **words)
    assert results.texts[0]["text"] == " caf\xe9 caf\xe9\nx y"
    assert results.texts[0]["scores"] == {"tok-rep-8": 0.25}


def test_a_table_may_have_another_encoding_and_plain_quotation_marks(tiny_folder, tmp_path, capsys):
    path = tmp_path / "a.tsv"
    path.write_text('prompt\toutput\na\t"café" "café"\n', encoding="cp1252")
    command = ["score", str(path), f"--tokenizer={tiny_folder}", "--metric=tok-rep-8", "--json"]
    for flag in (["--encoding", "cp1252"], ["--no-quoted"]):
        assert main(command) == 2
        assert " ".join(flag) in capsys.readouterr().err
        command += flag
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["rows"][0]["metrics"]["tok-rep-8"]["value"] == 50


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "a", "output": "b" * 4_000_001}, "limit of 4,000,000 characters. Give --max"),
        ({"prompt": "a" * 4_000_001, "output": "b"}, "limit of 4,000,000 characters"),
    ],
)
def test_texts_that_no_tokenizer_should_see(words, tmp_path, row, message):
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    with pytest.raises(UserError, match=message):
        daemon_eval.score_files(tmp_path / "a.jsonl", **words)


def test_stripped_texts_and_echoed_prompts_score_as_clean_ones(words):
    echoed = [prompt + text for prompt, text in zip(PROMPTS, HUMAN, strict=True)]
    texts = {"stripped": [text.strip() for text in HUMAN], "echoed": echoed}
    results = daemon_eval.score(texts, PROMPTS, HUMAN, **words)
    assert [text["text"] for text in results.texts] == HUMAN * 3
    assert sum(note.startswith(tuple(texts)) for note in results.notes) == 2


def test_two_models_runs_are_scored_together_once_the_judges_are_chosen(small, tmp_path):
    judge, folders = small["model"], [tmp_path / "a", tmp_path / "b"]
    for model, out in zip((judge, tiny.save(tmp_path / "m", seed=1)), folders, strict=True):
        daemon_eval.run(
            **small | {"model": model, "decoders": ["greedy"]}, tokenizer=judge, out=out
        )
    with pytest.raises(UserError, match="differ in evaluator"):
        daemon_eval.score_files(folders)
    assert len(daemon_eval.score_files(folders, evaluator=judge).rows) == 3


@pytest.mark.real
def test_the_published_diversity_of_gpt2_xl_is_reproduced(test_data):
    file = test_data / "gpt2xl_contrastive_search.json"
    results = daemon_eval.score_files(
        file, text_field="generated_result.0", metrics="diversity-simctg"
    )
    assert results.to_dataframe()["diversity-simctg"].round(2).tolist() == [92.98, 89.35]
