"""The docs' examples, as they are written, on a wheel installed outside the checkout.

`make test-docs` runs this. On each page, a `python title="NAME"` block is saved under that name,
each `sh` block is run, and the other `python` blocks run together as one script.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(sh|python)(?: title="(.+)")?\n((?s:.*?))^```', re.MULTILINE)
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text("utf-8"))]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    home = tmp_path_factory.mktemp("elsewhere")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{home / 'venv' / 'bin'}{os.pathsep}{environment['PATH']}"

    def run(script, folder=home):
        done = subprocess.run(
            ["bash", "-euc", script], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        print(done.stdout)
        return done.stdout

    run(f"'{sys.executable}' -m venv venv")
    run(f"pip -q wheel --no-deps '{ROOT}'")
    run(f"pip -q install -c '{ROOT}/constraints.txt' \"$(echo daemon_eval-*.whl)[lm-eval,tune]\"")
    assert str(home) in run("python -c 'import daemon_eval; print(daemon_eval.__file__)'")
    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, shell, tmp_path):
    script = ""
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            (tmp_path / title).write_text(code, "utf-8")
        elif language == "sh":
            shell(code, tmp_path)
        else:
            script += code
    if script:
        (tmp_path / "page.py").write_text(script, "utf-8")
        shell("python page.py", tmp_path)


def test_installing_from_a_git_url(shell, tmp_path):
    shell("pip -q uninstall -y daemon-eval daemon-eval-word-length-metric")
    shell(f"pip -q install -c '{ROOT}/constraints.txt' 'git+{ROOT.as_uri()}'")
    assert shell('ls "$(daemon-eval lm-eval path)"').count(".yaml") == 3
    test_page(ROOT / "docs" / "plugins.md", shell, tmp_path)
