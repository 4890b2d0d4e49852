"""Our tasks run on the real lm_eval."""

import json
from dataclasses import replace

import pytest
from transformers import GenerationConfig

import tiny
from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.harness.settings import DEFAULTS
from daemon_eval.lm_eval import TASKS

pytest.importorskip("lm_eval")

from lm_eval import simple_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager

import daemon_eval.lm_eval.task
from daemon_eval.lm_eval.model import DaemonLM

# A random model's texts draw notes, which the tasks give as warnings.
pytestmark = pytest.mark.filterwarnings("ignore:daemon_file")

PLUGIN = """
from daemon_eval import hookimpl
@hookimpl
def register_metrics(register):
    register("year", lambda prompt, continuation, columns: columns["year"] + len(continuation))
"""


@pytest.fixture
def evaluate(tiny_folder, tmp_path):
    """Run `daemon_file` on six prompts, from the documents that `corpus` seeds."""

    def evaluated(model, corpus=0, metrics=("diversity",), **options):
        data = tmp_path / f"{corpus}.json"
        data.write_text(json.dumps([{"text": x} for x in tiny.documents(20, seed=corpus)]))
        own = {"data": str(data), "model": tiny_folder, "metrics": list(metrics), "eval_size": 6}
        own |= {"prompt_tokens": 4, "max_new_tokens": 24}
        metadata = {f"daemon_{name}": value for name, value in own.items()}
        manager = TaskManager(include_path=TASKS, include_defaults=False, metadata=metadata)
        return simple_evaluate(
            model, tasks=["daemon_file"], task_manager=manager, device="cpu", **options
        )

    return evaluated


@pytest.fixture(autouse=True)
def quick_and_contained(tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path / "cache"))
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda _: None)  # It would run pip.


def load(task, **metadata):
    manager = TaskManager(include_path=TASKS, include_defaults=False, metadata=metadata)
    return manager.load([task])["tasks"][task]


def texts(results):
    return [sample["resps"][0][0] for sample in results["samples"]["daemon_file"]]


@pytest.mark.parametrize("model", ["hf", "daemon"])
@pytest.mark.slow
def test_a_tasks_figures_are_those_of_score_on_its_samples(
    model, tiny_folder, encoder_folder, tmp_path, capsys
):
    rows = [{"text": text, "year": n} for n, text in enumerate(tiny.documents(50))]
    (tmp_path / "own.json").write_text(json.dumps(rows))
    (tmp_path / "mine.py").write_text(PLUGIN)
    metrics = ["delta-ref", "exp-entropy", "year", f"mauve:model={tiny_folder},seeds=2"]
    two_sample = [
        f"{n}:featurisers=[{tiny_folder},{encoder_folder}]" for n in ("mmd", "discriminator")
    ]
    metrics += two_sample
    own = {"data": str(tmp_path / "own.json"), "plugins": [str(tmp_path / "mine.py")]}
    own |= {"model": tiny_folder, "encoder": encoder_folder, "metrics": metrics}
    own |= {"prompt_tokens": 4, "max_new_tokens": 8, "eval_size": 100}
    generator = tiny.save(tmp_path / "llama", "llama")
    command = ["lm-eval", "run", "--model", model, "--model_args", f"pretrained={generator}"]
    command += ["--tasks", "daemon_file", "--device", "cpu", "--batch_size", "50", "--log_samples"]
    command += ["--metadata", json.dumps({f"daemon_{key}": value for key, value in own.items()})]
    assert main([*command, "--output_path", str(tmp_path / "out")]) == 0
    assert "↓" in next(
        line for line in capsys.readouterr().out.splitlines() if "delta-ref " in line
    )

    (summary,), (samples,) = (tmp_path.rglob(name) for name in ("results_*", "samples_*"))
    stored = json.loads(summary.read_text())
    theirs, parts = stored["results"]["daemon_file"], stored["configs"]["daemon_file"]["parts"]
    assert main(["score", str(samples), "--plugin", own["plugins"][0], "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    human, ours = results["rows"]
    for name in metrics:
        assert theirs[f"{name.replace(',', ';')},none"] == ours["metrics"][name]["value"]
    for name in two_sample:
        error = theirs[f"{name.replace(',', ';')}_stderr,none"]
        assert error == ours["metrics"][name]["standard_error"] > 0
        for part in (tiny_folder, encoder_folder):
            figure = ours["parts"][name][part]
            assert parts[name][part] == {
                "value": figure["value"],
                "stderr": figure["standard_error"],
            }
    assert theirs["year_human,none"] == human["metrics"]["year"]["value"]
    assert theirs["year_stderr,none"] == ours["metrics"]["year"]["standard_error"] > 0
    assert theirs["delta-ref_human,none"] == results["human_floor"]["mean"]
    assert theirs["delta-ref_human_p95,none"] == results["human_floor"]["p95"]
    assert theirs["length,none"] <= theirs["length_human,none"] == 8


@pytest.mark.real
def test_the_pinned_tasks_ignore_the_models_arguments(test_data):
    for task in (
        load("daemon_sotu", pretrained="other", tokenizer="other"),
        load("daemon_wikitext", daemon_path=str(test_data)),
    ):
        doc = task.eval_docs[0]
        pair = task.context.tokenizer.encode_pair(doc["prompt"], doc["reference"])
        assert (len(task.eval_docs), *map(len, pair), task.VERSION) == (256, 32, 128, 3.0)
        assert task.config.generation_kwargs.items() >= {"top_k": 0, "max_gen_toks": 160}.items()
        featurisers = list(task.metrics["mmd"].depends_on(task.context))
        assert featurisers == ["gpt2", "sentence-transformers/all-MiniLM-L6-v2"]


def test_the_tasks_metrics_do_not_follow_the_defaults(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setitem(DEFAULTS, "metrics", ["length"])
    (tmp_path / "own.json").write_text(json.dumps([{"text": x} for x in tiny.documents(20)]))
    own = {"daemon_data": str(tmp_path / "own.json"), "daemon_model": tiny_folder}
    own |= {"daemon_prompt_tokens": 4, "daemon_max_new_tokens": 8}
    # If this list must change, so must the tasks' version.
    pinned = ["mmd", "discriminator", "mauve", "delta-ref", "seq-rep-4", "tok-rep-32"]
    pinned += ["coherence", "diversity", "exp-entropy"]
    task = load("daemon_file", **own)
    assert (task.VERSION, list(task.metrics)) == (3.0, pinned)
    task = load("daemon_file", **own, daemon_metrics=["default", "accuracy"])
    assert list(task.metrics) == [*pinned, "accuracy"]


@pytest.mark.filterwarnings("ignore:accuracy looks")
def test_a_task_reports_the_metrics_of_every_scope(evaluate, tiny_folder):
    results = evaluate(DaemonLM(tiny_folder), metrics=["accuracy", "profile", "sameness"])
    figures = {k.removesuffix(",none"): x for k, x in results["results"]["daemon_file"].items()}
    assert figures["accuracy"] == 0
    assert figures["word-count_human"] > 1
    assert figures["sameness"] == "N/A"
    assert not {"accuracy_human", "sameness_human", "profile"} & figures.keys()
    notes = results["configs"]["daemon_file"]["notes"]
    assert any("sameness" in note and "seeds" in note for note in notes)


def test_a_pinned_task_cannot_be_unpinned():
    with pytest.raises(UserError, match="daemon_encoder"):
        load("daemon_sotu", daemon_encoder="other")


def test_cached_requests_are_each_files_own(evaluate, tiny_folder):
    model = DaemonLM(tiny_folder)
    for corpus in (0, 1):
        samples = evaluate(model, corpus, cache_requests=True)["samples"]["daemon_file"]
        assert [x["arguments"][0][0] for x in samples] == [x["doc"]["prompt"] for x in samples]


def test_lm_evals_seed_is_the_models_unless_it_has_its_own(evaluate, tiny_folder):
    def drawn(model, seed, **options):
        return texts(evaluate(model, torch_random_seed=seed, **options))

    made = DaemonLM(tiny_folder)
    first = drawn("daemon", 1, model_args={"pretrained": tiny_folder})
    assert drawn(made, 2) != first
    assert drawn(made, 1) == drawn(DaemonLM(tiny_folder, seed=1), 2) == first


def test_a_checkpoints_generation_config_does_not_reach_our_tasks(evaluate, tiny_folder, tmp_path):
    folder = tiny.save(tmp_path / "strict")
    config = GenerationConfig.from_pretrained(folder)
    config.update(do_sample=True, min_p=0.5, typical_p=0.3, no_repeat_ngram_size=1, num_beams=2)
    config.update(epsilon_cutoff=0.01, eta_cutoff=0.01, suppress_tokens=list(range(100, 200)))
    config.save_pretrained(folder)
    plain, strict = (get_model("hf")(x, device="cpu", batch_size=6) for x in (tiny_folder, folder))
    results = evaluate(strict)
    assert texts(results) == texts(evaluate(plain))
    assert texts(evaluate(strict, gen_kwargs={"typical_p": 0.3})) != texts(results)
    # vLLM and SGLang refuse what they don't know, and other tasks keep the checkpoint's settings.
    assert "num_beams" not in results["samples"]["daemon_file"][0]["arguments"][0][1]
    other = [Instance("generate_until", {}, ("the", {"until": [], "max_gen_toks": 16}), 0)]
    assert strict.generate_until(other) != plain.generate_until(other)


def test_notes_are_shown_and_stored(evaluate, tiny_folder, monkeypatch):
    score = daemon_eval.lm_eval.task.evaluate
    monkeypatch.setattr(
        "daemon_eval.lm_eval.task.evaluate",
        lambda *given: replace(score(*given), notes=["Too few texts."]),
    )
    with pytest.warns(UserWarning, match="daemon_file: Too few texts"):
        results = evaluate(DaemonLM(tiny_folder))
    assert results["configs"]["daemon_file"]["notes"] == ["Too few texts."]


def test_conversations_are_refused_since_a_task_would_lose_their_turns(tiny_folder, tmp_path):
    roles = ("system", "user", "assistant")
    chats = [[{"role": role, "content": f"{role} {n}"} for role in roles] for n in range(20)]
    (tmp_path / "chats.json").write_text(json.dumps(chats))
    own = {"daemon_data": str(tmp_path / "chats.json"), "daemon_max_new_tokens": 8}
    with pytest.raises(UserError, match="earlier turns or a system turn"):
        load("daemon_file", **own, daemon_model=tiny_folder)
