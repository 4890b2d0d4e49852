"""A finished run of the built-in parts, given again."""

import json
import shutil
import subprocess
import sys

import pytest

import daemon_eval
import tiny

AGAIN = """
import json, sys, daemon_eval
print(daemon_eval.run(**json.loads(sys.argv[1])).to_json())
assert not {"torch", "transformers", "matplotlib", "scipy", "pandas"} & set(sys.modules)
"""


@pytest.fixture
def stored(small, tmp_path, monkeypatch):
    monkeypatch.setattr("daemon_eval.reporting.page.render", lambda _: "")
    (tmp_path / "data.json").write_text(json.dumps(small["data"]))
    return small | {"data": str(tmp_path / "data.json"), "out": str(tmp_path / "out")}


def test_it_imports_no_heavy_library(stored, encoder_folder):
    stored["metrics"] += ["coherence", f"mauve:model={stored['model']}"]
    first = daemon_eval.run(**stored, encoder=encoder_folder)
    command = [sys.executable, "-c", AGAIN, json.dumps(stored | {"encoder": encoder_folder})]
    assert subprocess.check_output(command, text=True).strip() == first.to_json()


def test_a_changed_data_file_is_read_again(stored, tmp_path):
    stored |= {"decoders": [], "metrics": ["diversity"]}
    old = daemon_eval.run(**stored)
    (tmp_path / "data.json").write_text(json.dumps(tiny.documents(40, seed=1)))
    assert daemon_eval.run(**stored).texts == daemon_eval.run(**stored | {"out": None}).texts
    assert daemon_eval.run(**stored).texts != old.texts


def test_a_changed_tokenizer_is_not_served_old_scores(stored, tiny_folder, tmp_path):
    words = shutil.copytree(tiny_folder, tmp_path / "words")
    stored |= {"tokenizer": str(words), "decoders": [], "metrics": ["tok-rep-8:unit=token"]}
    stored |= {"data": [(text, " xqxq") for text in tiny.documents(30, 4)]}
    old = daemon_eval.run(**stored)["reference"]
    (changed := tiny.tokenizer()).add_tokens(["xqxq"])
    changed.save_pretrained(words)
    assert daemon_eval.run(**stored)["reference"].metrics != old.metrics
