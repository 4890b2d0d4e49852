"""Both directions, on the real lm_eval."""

import json
from importlib.metadata import entry_points

import pytest

import daemon_eval
import tiny
from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.lm_eval import TASKS

pytest.importorskip("lm_eval")

from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager

from daemon_eval.lm_eval.model import DaemonLM

PLUGIN = """
from daemon_eval import hookimpl
@hookimpl
def register_metrics(register):
    register("year", lambda prompt, continuation, columns: columns["year"] + len(continuation))
"""


def load(task, **metadata):
    manager = TaskManager(include_path=TASKS, include_defaults=False, metadata=metadata)
    return manager.load([task])["tasks"][task]


def requests(*prompts, doc=None, **arguments):
    return [Instance("generate_until", doc or {}, (prompt, arguments), 0) for prompt in prompts]


@pytest.mark.parametrize("model", ["hf", "daemon"])
def test_a_tasks_figures_are_those_of_score_on_its_samples(
    model, tiny_folder, encoder_folder, tmp_path, capsys
):
    rows = [{"text": text, "year": n} for n, text in enumerate(tiny.documents(50))]
    (tmp_path / "own.json").write_text(json.dumps(rows))
    (tmp_path / "mine.py").write_text(PLUGIN)
    metrics = ["delta-ref", "exp-entropy", "year", f"mauve:model={tiny_folder},seeds=2"]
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
    theirs = json.loads(summary.read_text())["results"]["daemon_file"]
    assert main(["score", str(samples), "--plugin", own["plugins"][0], "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    human, ours = results["rows"]
    for name in metrics:
        assert theirs[f"{name.replace(',', ';')},none"] == ours["metrics"][name]["value"]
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
        assert (len(task.eval_docs), *map(len, pair), task.VERSION) == (256, 32, 128, 2.0)
        assert task.config.generation_kwargs.items() >= {"top_k": 0, "max_gen_toks": 160}.items()


def test_a_pinned_task_cannot_be_unpinned():
    with pytest.raises(UserError, match="daemon_encoder"):
        load("daemon_sotu", daemon_encoder="other")


def test_the_model_is_registered_beside_lm_evals_own(capsys):
    assert get_model("daemon") is entry_points(group="lm_eval.models")["daemon"].load()
    assert get_model("hf").__name__ == "HFLM"
    assert main(["lm-eval", "path"]) == 0
    assert capsys.readouterr().out == f"{TASKS}\n"


def test_with_no_decoder_it_answers_as_the_hf_model_does(tiny_folder):
    ours = DaemonLM(tiny_folder, device="cpu", dtype="float32")
    theirs = get_model("hf")(tiny_folder, device="cpu")
    whole = theirs.generate_until(requests("the old ship", until=[], max_gen_toks=12))[0]
    asked = [
        *requests("the old ship", "a", until=[], max_gen_toks=12),
        *requests("the old ship", until=[whole[5:7]], max_gen_toks=12),
        *requests("a", until="zzz", max_gen_toks=3),
    ]
    answers = ours.generate_until(asked)
    assert answers == theirs.generate_until(asked)
    assert len(answers[2]) <= 5 < len(answers[0])
    scored = [Instance("loglikelihood", {}, ("the old", " ship"), 0)]
    assert ours.loglikelihood(scored) == theirs.loglikelihood(scored)


def test_flat_arguments_are_the_decoders_options(tiny_folder):
    model = DaemonLM.create_from_arg_string(f"pretrained={tiny_folder},decoder=top-k,k=3,seed=4")
    expected = daemon_eval.generate(
        ["a", "a"], "top-k:k=3", model=tiny_folder, seed=4, max_new_tokens=9
    )
    assert model.generate_until(requests("a", "a", until=[], max_gen_toks=9)) == expected


def test_a_prompt_too_long_for_the_model_loses_its_start(tiny_folder):
    model, end = DaemonLM(tiny_folder), " " + tiny.documents(1, 130)[0]
    asked = requests("a" + end, "the old" + end, "a", max_gen_toks=8)
    with pytest.warns(UserWarning, match="2 of 3 prompts lose their start"):
        one, other, _ = model.generate_until(asked)
    assert one == other != ""
    assert model.get_model_info() == {"truncated_prompts": 2}


def test_a_fit_runs_at_its_own_length_and_is_cut_to_the_tasks(fitting, tmp_path):
    fit = daemon_eval.fit(**fitting, out=tmp_path / "mu.json")
    model, whole = DaemonLM(fit=str(tmp_path / "mu.json"), seed=0), daemon_eval.generate("the", fit)
    assert model.generate_until(requests("the", max_gen_toks=8)) == [whole]
    (short,) = model.generate_until(requests("the", max_gen_toks=3))
    assert whole.startswith(short) and 0 < len(short) < len(whole)
    assert model.generate_until(requests("the", max_gen_toks=8, until=[whole[:2]])) == [""]
    with pytest.raises(UserError, match="holds for 8"):
        model.generate_until(requests("the", max_gen_toks=9))
    seen = {"document": fit.documents[0], "daemon_eval": '{"max_new_tokens": 8}'}
    with pytest.raises(UserError, match="has seen"):
        model.generate_until(requests("the", doc=seen, max_gen_toks=10))


def test_lm_evals_cache_never_replays_another_decoder(tiny_folder, tmp_path):
    for _ in range(2):
        cached = CachingLM(DaemonLM(tiny_folder, "nucleus"), str(tmp_path / "cache.db"))
        cached.generate_until(requests("the", max_gen_toks=3))
    with pytest.raises(UserError, match="--use_cache"):
        CachingLM(DaemonLM(tiny_folder, "nucleus", p=0.5), str(tmp_path / "cache.db"))
