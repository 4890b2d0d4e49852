"""The guide's own commands run at a tiny size on a real model. `make test-docs` runs this."""

import json
import re
import shlex
from pathlib import Path

import pytest

from daemon_eval import Results
from daemon_eval.cli import main

GUIDE = Path(__file__).parents[2] / "docs" / "choose-settings.md"
TINY = ["--fit-size", "4", "--eval-size", "6", "--max-new-tokens", "6", "--no-progress"]


@pytest.mark.real
def test_three_commands_give_a_verdict_and_its_export(test_data, tmp_path, monkeypatch, capsys):
    blocks = re.findall(r"```console\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    compare, tune, export = (shlex.split(block.replace("\\\n", ""))[1:] for block in blocks)
    monkeypatch.chdir(tmp_path)
    Path("dolly.jsonl").symlink_to(test_data / "dolly.jsonl")
    assert main([*compare, *TINY]) == main([*tune, *TINY]) == 0
    results = Results.load("choose")
    assert results.rows[-1].tuning.by_verdict and "Verdict" in capsys.readouterr().out

    assert main(export[: export.index(">")]) == 0
    printed = capsys.readouterr()
    assert results.verdict.best[0] in printed.err and "samplers" in json.loads(printed.out)
