"""A report is written to files, links and pipes, but never over a stored run."""

import os
import shutil
import stat
from pathlib import Path

import pytest

import daemon_eval
from daemon_eval import UserError
from daemon_eval.cli import main

STORED = Path(__file__).parents[1] / "results" / "format-1" / "run"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    daemon_eval.Results.load(STORED).save(folder)
    return folder


@pytest.fixture
def run(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(run, tmp_path, exists):
    link, target = tmp_path / "latest.csv", tmp_path / "paper" / "table.csv"
    target.parent.mkdir()
    if exists:
        target.write_text("old")
    link.symlink_to("paper/table.csv")
    assert main(["report", str(run), "--out", str(link)]) == 0
    assert link.is_symlink()
    assert target.read_bytes().decode() == daemon_eval.report(run, "csv")


@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_pipe_is_written_through(run, tmp_path, name):
    os.mkfifo(pipe := tmp_path / "pipe")
    (tmp_path / "link").symlink_to(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert main(["report", str(run), "--format=markdown", "--out", str(tmp_path / name)]) == 0
        assert reader.read().decode() == daemon_eval.report(run, "markdown")
    assert stat.S_ISFIFO((tmp_path / name).stat().st_mode)


@pytest.mark.parametrize("own", ["results.json", "texts.jsonl", "report.html", "runs/*/fit-*.json"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_runs_own_files_are_refused(run, tmp_path, capsys, own, linked):
    out, before = next(run.glob(own)), contents(run)
    if linked:
        (tmp_path / "table.csv").symlink_to(out)
        out = tmp_path / "table.csv"
    assert main(["report", str(run), "--format=csv", "--out", str(out)]) == 2
    assert "belongs to the run" in capsys.readouterr().err
    assert contents(run) == before


def test_another_runs_files_are_refused_too(saved, run):
    with pytest.raises(UserError, match="belongs to the run"):
        daemon_eval.report(saved, "csv", run / "results.json")


def test_the_users_own_files_are_written_again_beside_a_run(run, tmp_path):
    for out in (run / "table.html", tmp_path / "report.html", tmp_path / "runs" / "report.html"):
        daemon_eval.report(run, "csv", out)
        assert daemon_eval.report(run, out=out) == out.read_bytes().decode()


def test_a_sheet_is_written_through_a_link(run, tmp_path):
    (link := tmp_path / "sheet.html").symlink_to(tmp_path / "served.html")
    assert main(["human", "sheet", str(run), "--out", str(link)]) == 0
    assert link.is_symlink() and "<html" in (tmp_path / "served.html").read_text()


def test_a_sheet_or_a_fit_never_replaces_a_runs_file(run, fitting):
    before = contents(run)
    assert main(["human", "sheet", str(run), "--out", str(run / "report.html")]) == 2
    with pytest.raises(UserError, match="belongs to the run"):
        daemon_eval.fit(**fitting, out=run / "results.json")
    assert contents(run) == before


def test_a_fit_is_written_through_a_link_or_a_pipe(fitting, tmp_path):
    fitting["decoder"] = "daemon:candidates=2,temperature=1"
    (target := tmp_path / "mu.json").write_text("earlier")
    (link := tmp_path / "latest.json").symlink_to(target)
    with pytest.warns(UserWarning, match="is kept as"):
        daemon_eval.fit(**fitting, out=link)
    assert link.is_symlink() and '"format"' in target.read_text()
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        daemon_eval.fit(**fitting, out=pipe)
        assert b'"format"' in reader.read()
