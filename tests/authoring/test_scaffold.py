import subprocess
import sys

import pytest

from daemon_eval.cli import main


@pytest.mark.parametrize("kind", ["metric", "decoder", "backend", "reporter"])
def test_a_new_plugin_registers_its_name_and_conforms(kind, tmp_path, tiny_folder, capsys):
    assert main(["plugins", "new", str(tmp_path / "my-own"), "--kind", kind]) == 0
    (source,) = (tmp_path / "my-own").glob("daemon_eval_*.py")
    capsys.readouterr()
    assert main(["plugins", "check", "--plugin", str(source), "--model", tiny_folder]) == 0
    assert capsys.readouterr().out == f"ok      {kind} my-own\n"


def test_a_new_metrics_own_test_passes(tmp_path):
    main(["plugins", "new", str(tmp_path / "json")])
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "json"], cwd=tmp_path, capture_output=True
    )
    assert b"1 passed" in tested.stdout


@pytest.mark.parametrize("name", ["taken", "diversity", "two words"])
def test_new_overwrites_nothing_and_refuses_bad_names(tmp_path, name):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "pyproject.toml").write_text("mine")
    assert main(["plugins", "new", str(tmp_path / name)]) == 2
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["mine"]
