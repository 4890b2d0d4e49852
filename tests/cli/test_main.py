"""Whole commands, their output and their exit statuses."""

import json
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import daemon_eval
import tiny
from daemon_eval.cli import main
from daemon_eval.cli.commands import load_commands


@pytest.fixture
def flags(tiny_folder, tmp_path):
    data = tmp_path / "documents.jsonl"
    data.write_text("".join(json.dumps({"text": text}) + "\n" for text in tiny.documents(30)))
    sizes = ["--prompt-tokens=4", "--max-new-tokens=8", "--fit-size=10", "--eval-size=10"]
    return ["--model", tiny_folder, "--data", str(data), "--constrain=exp-entropy", *sizes]


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["plugins", "list"]])
def test_help_and_listing_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "daemon_eval.cli", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "daemon_eval" in imported
    assert not imported & {"torch", "transformers", "datasets", "pandas", "scipy", "pydantic"}


def test_the_listing_has_options_and_origins(capsys):
    assert main(["plugins", "list", "--json"]) == 0
    decoders = {entry["name"]: entry for entry in json.loads(capsys.readouterr().out)["decoders"]}
    assert decoders["nucleus"]["options"] == {"temperature": "1.0", "p": "0.95"}
    assert decoders["nucleus"]["origin"].startswith("daemon-eval ")
    assert "fit" in decoders["daemon"]["options"]


def test_the_default_table_with_small_models(
    flags, tiny_folder, encoder_folder, capsys, monkeypatch
):
    monkeypatch.setattr("daemon_eval.util.progress._SECONDS_WITHOUT_A_BAR", 0)
    models = [f"--metric=coherence:model={encoder_folder}", f"--metric=mauve:model={tiny_folder}"]
    assert main(["run", *flags, *models, "--metric=delta-ref"]) == 0
    printed = capsys.readouterr()
    for expected in ("greedy", "top-k", "nucleus", "Human floor", "needs 100 texts"):
        assert expected in printed.out
    assert "100%|" in printed.err and "100%|" not in printed.out


def test_json_is_what_the_folder_holds(flags, tmp_path, capsys):
    chosen = ["--decoder=greedy", "--metric=diversity", "--json", "--out", str(tmp_path / "out")]
    assert main(["run", *flags, *chosen]) == 0
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "out" / "results.json").read_text()
    assert json.loads(printed)["format"] == 1


def test_fit_then_generate(flags, tmp_path, capsys):
    assert (
        main(["fit", *flags, "--decoder=daemon:candidates=4", "--out", str(tmp_path / "mu.json")])
        == 0
    )
    assert "Effective sample size" in capsys.readouterr().out
    assert main(["generate", "a", "b", f"--decoder=daemon:fit={tmp_path}/mu.json", "--json"]) == 0
    assert [bool(text) for text in json.loads(capsys.readouterr().out)] == [True, True]


def test_an_error_is_one_line_and_a_failing_exit(capsys):
    assert main(["run", "--data", "missing.csv"]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("error: ") and printed.err.count("\n") == 1


@pytest.mark.parametrize("content", ["", " \n", "\ufeff# model = 'gpt2'\n"])
def test_a_study_file_with_no_settings_is_refused(content, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("daemon_eval.harness.study.load_run", lambda _: pytest.fail("a run began"))
    (tmp_path / "study.toml").write_text(content, encoding="utf-8")
    assert main(["run", str(tmp_path / "study.toml")]) == 2
    assert "study.toml has no settings" in capsys.readouterr().err


def test_missing_lm_eval_is_installed_from_a_clone(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "lm_eval", None)
    assert main(["lm-eval", "ls"]) == 2
    assert "In a clone, run: pip install '.[lm-eval]'" in capsys.readouterr().err


def test_a_traceback_is_shown_on_request(monkeypatch):
    monkeypatch.setenv("DAEMON_EVAL_TRACEBACK", "1")
    with pytest.raises(daemon_eval.UserError, match="missing"):
        main(["report", "missing"])


def test_only_two_frames_of_the_command_line_lie_above_a_run(monkeypatch, capsys):
    frames = []

    def interrupted():
        frames.extend(traceback.extract_stack())
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(daemon_eval), "run", interrupted)
    assert main(["run"]) == 130
    assert "Stopped." in capsys.readouterr().err
    ours = [each.name for each in frames if Path(each.filename).match("daemon_eval/cli/*")]
    assert ours == ["main", "run"]


@pytest.mark.parametrize("arguments", [["--help"], ["plugins", "list"]])
def test_a_closed_pipe_ends_the_command_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "daemon_eval.cli", *arguments]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_every_setting_is_a_flag_of_run_and_is_explained_in_python():
    flags = {flag.name for flag in load_commands().commands["run"].params}
    for name in daemon_eval.Settings.__annotations__:
        assert name in flags
        assert re.search(rf"^    {name} \(.+\): \w.+\.$", daemon_eval.Settings.__doc__, re.M)
