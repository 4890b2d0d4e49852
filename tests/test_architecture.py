"""The promises of docs/architecture.md that import-linter cannot check."""

import ast
import traceback
from pathlib import Path

import daemon_eval
import daemon_eval_plugins
import tiny
from daemon_eval.cli import main
from daemon_eval_plugins.backends.transformers import Transformers

CORE, PLUGINS = (Path(package.__file__).parent for package in (daemon_eval, daemon_eval_plugins))


def test_a_run_reaches_the_backend_in_at_most_ten_calls(tiny_folder, tmp_path, monkeypatch):
    stacks, sample = [], Transformers.sample

    def recording(*arguments):
        stacks.append(traceback.extract_stack())
        return sample(*arguments)

    monkeypatch.setattr(Transformers, "sample", recording)
    (tmp_path / "a.txt").write_text("\n".join(tiny.documents(40)))
    flags = ["--prompt-tokens=4", "--max-new-tokens=4", "--eval-size=8", "--metric=length"]
    data = [f"--model={tiny_folder}", f"--data={tmp_path / 'a.txt'}"]
    assert main(["run", *data, "--decoder=nucleus", *flags]) == 0
    # Each of our frames makes one call, and the last of those is to the backend.
    ours = [f.name for f in stacks[0] if {CORE, PLUGINS} & set(Path(f.filename).parents)]
    assert len(ours) <= 10, ours


def test_built_in_plugins_ask_the_context_only_for_what_the_protocol_offers():
    used = {
        node.attr
        for file in PLUGINS.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute)
        and ast.unparse(node.value) in ("context", "self.context")
    }
    assert "shared" in used and used <= set(dir(daemon_eval.Context))


def test_built_in_plugins_import_only_exported_names():
    imported = {
        alias.name
        for file in PLUGINS.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module == "daemon_eval"
        for alias in node.names
    }
    assert "hookimpl" in imported and imported <= {*daemon_eval.__all__, "energy"}
