import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl.trainer import base_trainer

import daemon_eval
import tiny
from daemon_eval import Request, Results, UserError
from daemon_eval.cli import main
from daemon_eval.training import early_stopping, model_folder, reward

FIXED_PROPOSAL = {"teacher": "daemon:temperature=1,candidates=4"}  # It is quicker to fit.


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(reward, "_BASE_SAMPLES", 32)
    monkeypatch.setattr(early_stopping, "_CHECK_SAMPLES", 8)
    monkeypatch.setattr(early_stopping, "_CONFIRM_SAMPLES", 16)
    monkeypatch.setattr(early_stopping, "_sampling_noise", lambda samples: 0.01)


@pytest.fixture
def settings(small, tmp_path):
    own = {"decoders": [], "steps": 4, "learning_rate": 0.003, "out": tmp_path / "tuned"}
    return small | own


def weights(folder):
    return load_file(Path(folder) / "model.safetensors")


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def history(folder):
    return json.loads((folder / "training.json").read_bytes())["history"]


def test_the_command_saves_an_ordinary_model_and_sends_nothing(
    tiny_folder, tmp_path, monkeypatch, capsys
):
    sent, source = [], weights(tiny_folder)
    monkeypatch.delenv("CI", raising=False)  # In CI, TRL would send nothing anyway.
    monkeypatch.setattr(base_trainer, "send_telemetry", lambda *_, **told: sent.append(told))
    (tmp_path / "texts.txt").write_text("\n\n".join(tiny.documents(40)))
    out = tmp_path / "tuned"
    command = (
        f"tune --model {tiny_folder} --data {tmp_path}/texts.txt --out {out} --method distill "
        "--lora 2 --steps 2 --prompt-tokens 4 --max-new-tokens 8 --fit-size 8 --eval-size 8 "
        "--constrain exp-entropy --metric exp-entropy --decoder greedy --json"
    )
    assert main(command.split()) == 0
    printed = capsys.readouterr()
    rows = json.loads(printed.out)["rows"]
    assert [row["name"] for row in rows] == ["reference", "before", "after", "greedy"]
    assert rows[2]["fitted"] == ["exp-entropy"]
    assert "step 2: " in printed.err
    assert not sent
    assert same(weights(tiny_folder), source)
    assert weights(out).keys() == source.keys()
    assert not same(weights(out), source)
    module, words = AutoModelForCausalLM.from_pretrained(out), AutoTokenizer.from_pretrained(out)
    drawn = module.generate(**words(["the"] * 2000, return_tensors="pt"), max_new_tokens=1)
    assert len(drawn[:, -1].unique()) > 50
    assert not (out / "checkpoints").exists()
    assert Results.load(out / "evaluation")["after"].kl is not None


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("risk", {"weights": "all", **FIXED_PROPOSAL}),
        ("dpo", {"lora": 2, **FIXED_PROPOSAL}),
        ("reinforce", {"reuse": 2}),
    ],
)
def test_a_stopped_training_resumes_to_the_same_weights(method, options, settings, monkeypatch):
    settings |= options
    daemon_eval.tune(method, **settings | {"out": (whole := settings["out"].with_name("whole"))})
    step, steps, out = early_stopping.EarlyStopping.on_step_end, [], settings["out"]

    def stopping(self, args, state, control, **_):
        step(self, args, state, control)
        steps.append(self.history.steps)
        if steps[-1] == 3 and steps.count(3) == 1:
            raise KeyboardInterrupt

    def failing(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(early_stopping.EarlyStopping, "on_step_end", stopping)
    with pytest.raises(KeyboardInterrupt):
        daemon_eval.tune(method, **settings)
    (out / "checkpoints" / "checkpoint-99").mkdir()  # A kill while saving would leave this.
    with pytest.raises(UserError, match="differs in steps"):
        daemon_eval.tune(method, **settings | {"steps": 5})
    with monkeypatch.context() as patch:
        patch.setattr(model_folder.ModelFolder, "finish", failing)
        with pytest.raises(KeyboardInterrupt):
            daemon_eval.tune(method, **settings)
    assert steps.count(1) == options.get("reuse", 1)
    taken = len(steps)
    first, again = (daemon_eval.tune(method, **settings) for _ in range(2))
    assert len(steps) == taken
    assert same(weights(out), weights(whole))
    assert history(out) == history(whole)
    assert first.texts == again.texts


def scripted(monkeypatch, distances):
    """Make the checks find these distances in turn. The first stands for the base model's."""
    record = early_stopping.EarlyStopping._record

    def recording(self, reward, features):
        record(self, reward, features)
        reward.dual.distance = lambda _: distances[len(self.history.looks)]

    monkeypatch.setattr(early_stopping.EarlyStopping, "_record", recording)


def test_training_stops_at_the_targets(settings, monkeypatch):
    scripted(monkeypatch, [None, 0.5, 0.001])
    daemon_eval.tune("risk", **settings, **FIXED_PROPOSAL)
    found = history(settings["out"])
    assert (found["steps"], found["kept"], found["arrived"]) == (2, 2, True)


def test_after_an_overshoot_the_nearest_weights_are_kept(settings, monkeypatch):
    scripted(monkeypatch, [None, 0.2, 0.1, 0.3, 0.5])
    seen, check = {}, early_stopping.EarlyStopping._check

    def checking(self, reward):
        seen[self.history.steps] = self.setup.policy.plain.transformer.ln_f.weight.detach().clone()
        check(self, reward)

    monkeypatch.setattr(early_stopping.EarlyStopping, "_check", checking)
    daemon_eval.tune("dpo", weights="all", **settings, **FIXED_PROPOSAL)
    saved = weights(settings["out"])["transformer.ln_f.weight"]
    assert [step for step in seen if torch.equal(saved, seen[step].cpu())] == [2]


def test_a_loaded_chat_model_learns_pairs_and_is_left_as_it_was(settings):
    module = tiny.model("llama").to(torch.bfloat16).train()
    words = tiny.tokenizer(chat_template="{% for m in messages %}{{ m.content }}:{% endfor %}")
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    pairs = [(text, " good morning") for text in tiny.documents(40, words=4)]
    del settings["constraints"]
    results = daemon_eval.tune("finetune", **settings | {"model": (module, words), "data": pairs})
    assert results["after"].perplexity.gain.low > 1
    assert module.training
    assert AutoModelForCausalLM.from_pretrained(settings["out"]).dtype == torch.bfloat16
    assert same(module.state_dict(), before)
    assert AutoTokenizer.from_pretrained(settings["out"]).chat_template == words.chat_template


def test_on_a_chat_the_entropy_is_no_target(settings, encoder_folder):
    words = tiny.tokenizer(chat_template="{% for m in messages %}{{ m.content }}:{% endfor %}")
    pairs = [(text, "good morning to the town") for text in tiny.documents(40, words=4)]
    del settings["constraints"]
    settings |= {"model": (tiny.model("llama"), words), "data": pairs, "encoder": encoder_folder}
    results = daemon_eval.tune("reinforce", **settings | {"steps": 1})
    assert "tok-rep-8" in results["after"].fitted
    assert "exp-entropy" not in results["after"].fitted
    assert not any("exp-entropy" in each["means"] for each in history(settings["out"])["looks"])


def test_a_model_that_must_reason_is_refused(settings):
    words = tiny.tokenizer(chat_template="{{ messages[0].content }}<think>")
    pairs = [(text, "good morning") for text in tiny.documents(40, words=4)]
    with pytest.raises(UserError, match="reasons before it answers"):
        daemon_eval.tune(**settings | {"model": (tiny.model("llama"), words), "data": pairs})


def write_judgments(path, rows):
    with path.open("w", newline="") as file:
        heading = ["prompt", "model_a", "model_b", "text_a", "text_b", "winner"]
        csv.writer(file).writerows([heading, *rows])
    return path


def test_dpo_learns_peoples_preferences_and_compares_on_other_prompts(settings, small, tmp_path):
    seen = daemon_eval.run(**small | {"decoders": ["greedy"]}).texts[0]["prompt"]
    rows = [
        [seen, "x", "y", "ship", "town", "model_a"],  # A spreadsheet has trimmed the spaces.
        ["the old", "y", "x", "town", "ship", "x"],
        ["a new", "x", "y", "town", "ship", "tie"],
    ]
    del settings["constraints"]
    results = daemon_eval.tune(
        "dpo", judgments=write_judgments(tmp_path / "j.csv", rows), **settings
    )
    assert seen not in {text["prompt"] for text in results.texts}
    assert "Left out 1 evaluation prompts that the judgments touch." in results.notes

    def odds(folder):
        backend = tiny.context(str(folder)).backend
        ship, town = backend.score(["the old"] * 2, [" ship", " town"], Request(8))
        return ship.logprob - town.logprob

    assert odds(settings["out"]) > odds(settings["model"]) + 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["a", "x", "y", " ship", " town", "tie"]], "Every judgment is a tie"),
        ([["", "x", "y", " ship", " town", "x"]], "has no prompt"),
    ],
)
def test_useless_judgments_are_refused(rows, message, settings, tmp_path):
    del settings["constraints"]
    with pytest.raises(UserError, match=message):
        daemon_eval.tune("dpo", judgments=write_judgments(tmp_path / "j.csv", rows), **settings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "ppo"}, "distill"),
        ({"steps": 0}, "--steps is 0"),
        ({"batch_size": 6}, "multiple of 4"),
        ({"learning_rate": np.nan}, "between 0 and 1"),
        ({"method": "risk", "reuse": 2}, "--reuse is for"),
        ({"method": "risk", "judgments": "a.csv"}, "--judgments is for"),
        ({"method": "reinforce", "teacher": "daemon"}, "--teacher is for"),
        ({"method": "risk", "teacher": "nucleus"}, "cannot be --teacher"),
        ({"method": "finetune"}, "no use for constraints"),
        ({"method": "reinforce", "constraints": ["mauve"]}, "no value per text"),
        ({"backend": "openai"}, "needs the weights"),
        ({"backend": "transformers:device=cuda:1"}, "one whole device"),
        ({"backend": "transformers:device-map=auto"}, "one whole device"),
        ({"out": None}, "needs out="),
    ],
)
def test_bad_settings_are_refused(changes, message, settings):
    with pytest.raises(UserError, match=message):
        daemon_eval.tune(**settings | changes)


def test_no_model_and_no_other_file_is_written_over(settings, tmp_path):
    source = shutil.copytree(settings["model"], tmp_path / "models" / "source")
    (tmp_path / "link").symlink_to(source)
    before = sorted(tmp_path.rglob("*"))
    for out in (source, tmp_path / "link", source.parent, source / "config.json"):
        with pytest.raises(UserError, match="new folder"):
            daemon_eval.tune(**settings | {"model": str(source), "out": out})
    assert sorted(tmp_path.rglob("*")) == before


def test_two_trainings_do_not_share_a_folder(settings):
    with FileLock(settings["out"] / ".lock"), pytest.raises(UserError, match="Another `tune`"):
        daemon_eval.tune(**settings)


def test_a_saved_fit_can_teach_and_its_documents_stay_out_of_the_comparison(settings, fitting):
    fit = daemon_eval.fit(**fitting)
    held_out = daemon_eval.run(**fitting, decoders=["greedy"], metrics=["length"]).texts[0][
        "document"
    ]
    wider = replace(fit, documents=[*fit.documents, held_out])
    results = daemon_eval.tune("distill", teacher=wider, **settings)
    assert held_out not in {text["document"] for text in results.texts}
    with pytest.raises(UserError, match="Give those with --constrain"):
        daemon_eval.tune("distill", teacher=fit, **settings | {"constraints": ["length"]})


def test_a_trained_model_needs_its_base_models_vocabulary(small, tmp_path):
    tiny.model().save_pretrained(tmp_path)
    tiny.tokenizer(sentencepiece=True).save_pretrained(tmp_path)
    with pytest.raises(UserError, match="another vocabulary"):
        daemon_eval.run(**small | {"decoders": [f"trained:model={tmp_path}"]})


def test_a_later_run_leaves_out_the_documents_that_were_trained_on(settings, small):
    del settings["constraints"]
    daemon_eval.tune("finetune", **settings | {"eval_data": tiny.documents(20, seed=1)})
    seen = set(daemon_eval.training_record(settings["out"])["documents"])

    def documents(decoder):
        results = daemon_eval.run(**small | {"decoders": [decoder]})
        return {text["document"] for text in results.texts}

    assert documents("sample") & seen
    assert not documents(f"trained:model={settings['out']}") & seen


def test_a_failed_start_does_not_claim_what_is_put_in_the_folder_later(settings):
    with pytest.raises(UserError, match="no file or folder"):
        daemon_eval.tune(**settings | {"data": "mistyped"})
    tiny.save(settings["out"], seed=1)
    with pytest.raises(UserError, match="new folder"):
        daemon_eval.tune(**settings)


def test_a_full_disk_is_named(settings, monkeypatch):
    def failing(*_, **__):
        raise RuntimeError("file write failed")

    monkeypatch.setattr(torch, "save", failing)
    with pytest.raises(UserError, match=r"Cannot write in .*file write failed"):
        daemon_eval.tune("reinforce", **settings)


def test_weights_whose_samples_are_flawed_are_not_kept(settings, monkeypatch):
    found = iter([[], ["falls into loops"]])
    monkeypatch.setattr("daemon_eval.training.reward.flaws_of_samples", lambda *_: next(found))
    results = daemon_eval.tune("reinforce", **settings | {"steps": 2})
    summary = " ".join(results.notes)
    assert "has step 1." in summary and "At step 2 the model falls into loops." in summary
