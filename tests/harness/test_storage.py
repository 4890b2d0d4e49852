"""Resuming from `out`, and saved fits."""

import json

import pytest

import daemon_eval
import tiny
from daemon_eval import Model, SavedFit, TextMetric, UserError
from daemon_eval.results.saved_fit import Conditions
from daemon_eval_plugins.backends.transformers import Transformers

DAEMON = "daemon:candidates=4"


class Calls(list):
    stop_at = None


@pytest.fixture
def sampled(monkeypatch):
    """The backend's sampling calls. It is interrupted at call number `stop_at`."""
    calls, sample = Calls(), Transformers.sample

    def counted(self, prompts, request):
        if len(calls) == calls.stop_at:
            raise KeyboardInterrupt
        calls.append(request)
        return sample(self, prompts, request)

    monkeypatch.setattr(Transformers, "sample", counted)
    return calls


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
    monkeypatch.setattr(Transformers, "network", property(lambda _: pytest.fail("loaded")))
    assert daemon_eval.run(**small, out=tmp_path).to_json() == first.to_json()
    small["metrics"].append("seq-rep-1")
    assert "seq-rep-1" in daemon_eval.run(**small, out=tmp_path)[DAEMON].metrics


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


@pytest.fixture
def saved(fitting, tmp_path):
    daemon_eval.fit(DAEMON, **fitting, out=tmp_path / "mu.json")
    return f"daemon:fit={tmp_path / 'mu.json'}"


def test_a_saved_fit_gives_the_row_that_fitting_in_the_run_gives(small, saved, sampled):
    reused = daemon_eval.run(**small | {"decoders": [saved]})[saved]
    assert len(sampled) == 1
    assert reused.metrics == daemon_eval.run(**small)[DAEMON].metrics


def test_a_saved_fits_documents_stay_out_of_evaluation(small, saved):
    reordered = small | {"decoders": [saved], "data": small["data"][::-1][3:]}
    results = daemon_eval.run(**reordered)
    assert not set(results[saved].fit.documents) & {text["document"] for text in results.texts}


def test_generate_takes_its_model_and_length_from_the_fit(saved, sampled):
    one, again = daemon_eval.generate(["the ship", "the ship"], saved, progress=False)
    assert (sampled[0].max_new_tokens, sampled[0].count, sampled[0].stop_at_eos) == (8, 4, False)
    assert one != again
    assert daemon_eval.generate("the ship", saved, progress=False) == one


def test_a_fit_is_refused_where_it_does_not_hold(small, saved, tmp_path):
    for change, message in [
        ({"max_new_tokens": 9}, "--max-new-tokens 8, not 9"),
        ({"model": tiny.save(tmp_path / "other", seed=1)}, "fit is for the model"),
        ({"constraints": ["diversity"]}, "constrains tok-rep-8, exp-entropy"),
        ({"evaluator": tiny.save(tmp_path / "judge", seed=2)}, "--evaluator has changed"),
        ({"decoders": [f"{saved},candidates=5"]}, "does not match its fit"),
        ({"data": [(text, " a ship") for text in small["data"]]}, "documents, not prompt"),
    ]:
        with pytest.raises(UserError, match=message):
            daemon_eval.run(**small | {"decoders": [saved]} | change)


def test_generating_with_no_fit_says_how_to_get_one(tiny_folder):
    with pytest.raises(UserError, match="daemon-eval fit"):
        daemon_eval.generate("the", "daemon", model=tiny_folder)


def test_two_fits_are_two_rows(small, fitting):
    fits = [daemon_eval.fit(**fitting, seed=seed) for seed in (0, 1)]
    rows = daemon_eval.run(**small | {"decoders": fits}).rows[1:]
    assert [(row.name, row.fit) for row in rows] == [("daemon", fits[0]), ("daemon (2)", fits[1])]


def test_an_edit_to_a_plugins_neighbour_spoils_its_fit(fitting, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from daemon_eval import hookimpl\nfrom my_neighbour import size\n"
        "@hookimpl\ndef register_metrics(register): register('size', size)"
    )
    (tmp_path / "my_neighbour.py").write_text("def size(prompt, text): return len(text)")
    plugins = [tmp_path / "mine.py"]
    fit = daemon_eval.fit(**fitting | {"constraints": ["size"]}, plugins=plugins)
    assert daemon_eval.generate("the", fit, plugins=plugins)
    (tmp_path / "my_neighbour.py").write_text("def size(prompt, text): return -len(text)")
    with pytest.raises(UserError, match="its code"):
        daemon_eval.generate("the", fit, plugins=plugins)


class ModelsOwn(TextMetric):
    def score(self, texts, context):
        pairs = [text.prompt for text in texts], [text.continuation for text in texts]
        return [each.logprob for each in context.backend.score(*pairs, context.request)]


def test_a_metric_that_uses_the_backend_is_not_served_another_models_scores(small, tmp_path):
    small |= {"metrics": [ModelsOwn], "decoders": [], "tokenizer": small["model"], "out": tmp_path}
    models = small["model"], tiny.save(tmp_path / "other", seed=1)
    one, other = (daemon_eval.run(**small | {"model": model})["reference"] for model in models)
    assert one.metrics != other.metrics


def test_a_new_chat_template_is_a_new_revision():
    module = tiny.model()
    assert len({Model((module, tiny.tokenizer(chat_template=t))).revision for t in "aba"}) == 2


def test_a_new_vocabulary_file_is_a_new_revision_and_spoils_no_fit_that_lacks_it(tmp_path):
    def conditions():
        return Conditions("m", Model(tmp_path).revision, 8, False, False, None, None, None, None)

    unrecorded = conditions()
    (tmp_path / "vocab.txt").write_text("a")
    recorded = conditions()
    (tmp_path / "vocab.txt").write_text("b")
    assert unrecorded.same_model(conditions()) and not recorded.same_model(conditions())
