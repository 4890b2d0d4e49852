"""Stored runs and fits are data. `format-1/` was written by release 0.1.0, and is never remade."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import daemon_eval
from daemon_eval import Results, SavedFit, UserError
from daemon_eval.cli import main
from daemon_eval.util.storage import to_json

EXACT = "transformers:dtype=float32"
ROWS = ["reference", "sample:temperature=1 (tuned)", "daemon:candidates=4"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """The run and the fit name their tiny models by relative paths."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))


def read(path):
    return json.loads(Path(path).read_text())


def edit(path, change):
    data = read(path)
    change(data)
    Path(path).write_text(json.dumps(data))


def within(new, old):
    """Return `new` without the keys that later releases have added."""
    if isinstance(old, dict):
        return {key: within(new[key], value) for key, value in old.items()}
    return [within(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


def test_a_run_and_a_fit_open_whole():
    results, summary, fit = Results.load("run"), read("run/results.json"), read("fit.json")
    assert within(json.loads(results.to_json()), summary) == summary
    lines = Path("run/texts.jsonl").read_text().splitlines()
    assert list(results.texts) == list(map(json.loads, lines)) and len(lines) == 30
    assert within(json.loads(to_json(SavedFit.load("fit.json"))), fit) == fit


@pytest.mark.parametrize("format", ["text", "html", "markdown", "latex", "csv"])
def test_a_run_is_reported(format):
    report = daemon_eval.report("run", format)
    assert all(name in report for name in ROWS) and "429." in report  # That is the human entropy.


def test_a_run_that_stored_no_headings_keeps_them_with_its_floor():
    """Releases up to 0.3.1 stored only a signature and a direction for each column."""
    summary = Path("run/results.json")
    summary.write_text(summary.read_text().replace('"mauve:model=model"', '"mauve"'))
    table = daemon_eval.report("run", "markdown")
    assert "| exp-entropy | MAUVE | Δref |" in table
    assert "two samples of human text differ by Δref 6.12 (95th percentile 13.29)" in table
    assert "parts" in Results.load("run").columns["delta-ref"]


def test_a_run_is_scored_again_to_its_own_figures(capsys):
    assert main(["score", "run", "--backend", EXACT, "--json", "--out", "again"]) == 0
    again = json.loads(capsys.readouterr().out)["rows"]
    before = read("run/results.json")["rows"]
    assert [row["name"] for row in again] == ROWS
    for new, old in zip(again, before, strict=True):
        values = [{n: x["value"] or 0 for n, x in row["metrics"].items()} for row in (new, old)]
        assert values[0] == pytest.approx(values[1], rel=0.01)
        assert within(new["fit"], old["fit"]) == old["fit"]


def test_a_fit_still_generates():
    texts = daemon_eval.generate(["the ship"] * 3, "daemon:fit=fit.json", progress=False)
    assert len(set(texts)) == 3


def test_only_an_option_at_its_default_may_be_missing_from_a_fit():
    edit("fit.json", lambda fit: fit["constraints"].update({"diversity": "diversity"}))
    assert daemon_eval.generate("the ship", "daemon:fit=fit.json", progress=False)
    edit("fit.json", lambda fit: fit["constraints"].update({"diversity": "diversity:unit=token"}))
    with pytest.raises(UserError, match="fit is for diversity:unit=token"):
        daemon_eval.generate("the ship", "daemon:fit=fit.json")


@pytest.mark.parametrize("command", ["report", "score"])
def test_a_newer_run_is_refused(command, capsys):
    Path("run/results.json").write_text('{"format": 2, "tables": []}')
    assert main([command, "run"]) == 2
    assert "has format 2" in capsys.readouterr().err


@pytest.mark.parametrize("found", [None, "one", 0, [1]])
def test_a_damaged_format_is_not_taken_for_a_newer_one(found):
    edit("fit.json", lambda fit: fit.update(format=found))
    with pytest.raises(UserError, match="is damaged"):
        SavedFit.load("fit.json")


def test_files_of_which_a_folder_has_no_copy_are_not_overwritten(small):
    Path("texts.jsonl").write_text(mine := '{"prompt": "the", "output": " ship"}')
    for command in (
        lambda: daemon_eval.score_files("texts.jsonl", out="."),
        lambda: daemon_eval.run(**small, out="."),
        lambda: daemon_eval.score_files("run", out="run"),
        lambda: Results.load("run").save("."),
    ):
        with pytest.raises(UserError, match=r"texts.jsonl would be overwritten"):
            command()
    assert Path("texts.jsonl").read_text() == mine and not Path("units").exists()


TOUCH = "open('ran', 'w').close()\n"


def test_a_stored_run_chooses_no_code():
    Path("mine.py").write_text(TOUCH)
    edit("run/results.json", lambda run: run["settings"].update(plugins=["mine.py"], backend="x"))
    assert len(daemon_eval.score_files("run", metrics=["diversity"]).rows) == 3
    edit("run/results.json", lambda run: run["settings"].update(metrics=["mine.py"]))
    with pytest.raises(UserError, match="Unknown metric"):
        daemon_eval.score_files("run")
    edit("fit.json", lambda fit: fit["fit"]["parameters"].update(proposal="mine.py"))
    with pytest.raises(UserError, match="Unknown decoder"):
        daemon_eval.generate("the", "daemon:fit=fit.json")
    assert not Path("ran").exists()


class Touches:
    def __reduce__(self):
        return open, ("ran", "w")


def test_no_pickle_in_a_models_weights_is_run():
    Path("model/model.safetensors").unlink()
    torch.save({"weight": Touches()}, "model/pytorch_model.bin")
    with pytest.raises(UserError, match="hold code"):
        daemon_eval.score_files("run", metrics=["exp-entropy"])
    assert not Path("ran").exists()


def test_no_code_beside_a_model_or_an_encoder_is_run():
    for folder in ("model", "encoder"):
        Path(folder, "mine.py").write_text(TOUCH)
    modules = [{"idx": 0, "name": "0", "path": "", "type": "mine.Mine"}]
    Path("encoder/modules.json").write_text(json.dumps(modules))
    with pytest.raises(UserError, match="Cannot load the model 'encoder'"):
        daemon_eval.score_files("run", metrics=["coherence"])
    own = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Mine"}}
    edit("model/config.json", lambda config: config.update(own))
    with pytest.raises(UserError, match="Cannot load the model 'model'"):
        daemon_eval.score_files("run", metrics=["exp-entropy"])
    assert not Path("ran").exists()
