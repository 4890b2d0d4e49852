"""A repeated run uses what its folder holds, but never what a change has made stale."""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import daemon_eval
import tiny
from daemon_eval import SavedFit, TextMetric, UserError
from daemon_eval_plugins.backends.transformers import Transformers

AGAIN = """
import json, sys, daemon_eval
print(daemon_eval.run(**json.loads(sys.argv[1])).to_json())
assert not {"torch", "transformers", "plotly", "scipy", "pandas"} & set(sys.modules)
"""


@pytest.fixture
def stored(small, tmp_path, monkeypatch):
    monkeypatch.setattr("daemon_eval.reporting.page.render", lambda _: "")
    (tmp_path / "data.json").write_text(json.dumps(small["data"]))
    return small | {"data": str(tmp_path / "data.json"), "out": str(tmp_path / "out")}


def test_a_finished_run_imports_no_heavy_library(stored, encoder_folder):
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


def figures(results):
    return [
        (row.metrics, row.perplexity, row.generated_tokens) for row in results.rows
    ], results.texts


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_a_stopped_run_goes_on_to_the_same_results(small, tmp_path, sampled, share):
    small["backend"] = "transformers:batch-size=8"
    unbroken, total = daemon_eval.run(**small), len(sampled)
    sampled.clear()
    sampled.stop_at = int(share * total)
    with pytest.raises(KeyboardInterrupt):
        daemon_eval.run(**small, out=tmp_path)
    sampled.stop_at = None
    assert figures(daemon_eval.run(**small, out=tmp_path)) == figures(unbroken)
    assert len(sampled) == total


def test_a_finished_run_loads_no_model_even_for_a_new_word_metric(small, tmp_path, monkeypatch):
    first = daemon_eval.run(**small, out=tmp_path)
    monkeypatch.setattr(Transformers, "runner", property(lambda _: pytest.fail("loaded")))
    assert daemon_eval.run(**small, out=tmp_path).to_json() == first.to_json()
    small["metrics"].append("seq-rep-1")
    assert "seq-rep-1" in daemon_eval.run(**small, out=tmp_path)["daemon:candidates=4"].metrics


def test_changed_weights_are_not_served_old_results_and_those_are_kept(small, tmp_path):
    out, small["model"] = tmp_path / "out", tiny.save(tmp_path / "model")
    old = daemon_eval.run(**small, out=out)
    tiny.save(tmp_path / "model", seed=1)
    assert figures(daemon_eval.run(**small, out=out)) == figures(daemon_eval.run(**small))
    kept = [path.read_text().strip() for path in out.glob("runs/*/results.json")]
    assert len(kept) == 2 and old.to_json() in kept


def test_a_changed_plugin_is_not_served_old_results(small, tmp_path):
    plugin = tmp_path / "mine.py"
    small |= {"plugins": [plugin], "metrics": ["mine"], "decoders": [], "out": tmp_path / "out"}
    for value in (1, 2):
        plugin.write_text(
            "from daemon_eval import hookimpl\n@hookimpl\ndef register_metrics(register):\n"
            f"    register('mine', lambda prompt, continuation: {value})\n"
        )
        assert daemon_eval.run(**small)["reference"].metrics["mine"].value == value


def test_a_newer_format_is_refused(small, tmp_path):
    (tmp_path / "units").mkdir()
    for path in ("units/format.json", "mu.json"):
        (tmp_path / path).write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        daemon_eval.run(**small, out=tmp_path)
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        SavedFit.load(tmp_path / "mu.json")


class ModelsOwn(TextMetric):
    def score(self, texts, context):
        pairs = [text.prompt for text in texts], [text.continuation for text in texts]
        return [each.logprob for each in context.backend.score(*pairs, context.request)]


def test_a_metric_that_uses_the_backend_is_not_served_another_models_scores(small, tmp_path):
    small |= {"metrics": [ModelsOwn], "decoders": [], "tokenizer": small["model"], "out": tmp_path}
    models = small["model"], tiny.save(tmp_path / "other", seed=1)
    one, other = (daemon_eval.run(**small | {"model": model})["reference"] for model in models)
    assert one.metrics != other.metrics


class Cautious(TextMetric):
    def check(self, context):
        warnings.warn("Mind this figure.", stacklevel=1)

    def score(self, texts, context):
        return [1] * len(texts)


def test_a_damaged_run_is_checked_and_put_together_again(stored):
    stored |= {"decoders": [], "metrics": [Cautious]}
    with pytest.warns(UserWarning, match="Mind"):
        first = daemon_eval.run(**stored)
    (texts,) = Path(stored["out"]).glob("runs/*/texts.jsonl")
    texts.write_text("")
    with pytest.warns(UserWarning, match="Mind"):
        assert daemon_eval.run(**stored).to_json() == first.to_json()
