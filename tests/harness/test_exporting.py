"""`export` finds the decoder that a SPEC, a row's name or a run stands for."""

import json
from dataclasses import dataclass, replace

import pytest

import daemon_eval
import tiny
from daemon_eval import Exporter, Sampler, UserError, Verdict, hookimpl
from daemon_eval.cli import main

ROWS = ["beam", "llama-cpp", "sample:temperature=[0.7,0.8],min-p=0.1,tune=tok-rep-8"]


@pytest.fixture(scope="module")
def results(tiny_folder):
    found = daemon_eval.run(
        model=tiny_folder,
        data=tiny.documents(24),
        decoders=[*ROWS, "nucleus:p=0.5,label=mine"],
        metrics=["tok-rep-8"],
        prompt_tokens=4,
        max_new_tokens=4,
        fit_size=4,
        eval_size=4,
        progress=False,
    )
    return replace(found, settings={**found.settings, "system": "Be brief."})


def recommending(results, *places):
    best = [results.rows[1:][at].name for at in places]
    return replace(results, verdict=Verdict(best, "Every row has a flaw."))


def test_a_run_gives_the_first_recommended_row_that_the_engine_can_run(results, tmp_path, capsys):
    recommending(results, 0, 1, 2, 3).save(tmp_path)
    assert main(["export", str(tmp_path), "--to", "vllm"]) == 0
    printed, tuned = capsys.readouterr(), results.rows[3].name
    body = json.loads(printed.out)
    assert f"temperature={body['temperature']},min-p={body['min_p']} (tuned)" in tuned
    assert body["model"] == results.settings["model"] and body["max_tokens"] is None
    assert body["messages"] == [{"role": "system", "content": "Be brief."}]
    beam, order, taken = printed.err.splitlines()
    assert "beam is not one request" in beam and "top-p before" in order and tuned in taken


def test_a_row_is_chosen_by_name_and_a_flag_wins_over_the_run(results):
    body = json.loads(daemon_eval.export(results, "vllm", "mine", model="other", max_new_tokens=9))
    assert (body["top_p"], body["model"], body["max_tokens"]) == (0.5, "other", 9)
    with pytest.raises(UserError, match="Did you mean 'mine'"):
        daemon_eval.export(results, "vllm", "min")


def test_a_runs_model_card_is_that_of_the_model_that_was_measured(results, tmp_path):
    for name, top_k in (("measured", 7), ("served", 9)):
        tiny.model("llama").config.save_pretrained(tmp_path / name)
        config = {"do_sample": True, "top_k": top_k}
        (tmp_path / name / "generation_config.json").write_text(json.dumps(config))
    own = {"model": str(tmp_path / "measured"), "decoders": {"mine": "model-card"}}
    run, served = replace(results, settings={**results.settings, **own}), str(tmp_path / "served")
    body = json.loads(daemon_eval.export(run, "vllm", "mine", model=served))
    assert (body["model"], body["top_k"]) == (served, 7)


def test_an_empty_system_prompt_is_none_as_in_a_run():
    assert json.loads(daemon_eval.export("sample", "vllm", system=""))["messages"] == []


def test_a_run_with_nothing_to_export_says_why(results):
    for run, reason in [
        (recommending(results, 0), "beam is not one request.*\n.*--row one of: llama-cpp"),
        (recommending(results), "recommends no row. Every row has a flaw"),
        (replace(results, verdict=None), "has no verdict"),
        (replace(results, settings={}), "No row of this table was decoded"),
    ]:
        with pytest.raises(UserError, match=reason):
            daemon_eval.export(run, "vllm")


@pytest.mark.parametrize("name", ["nucleus:p=0.9 (tuned)", "nucleus:p=0.9,label=mine"])
def test_a_rows_name_is_read_as_its_spec(name):
    assert daemon_eval.export(name, "vllm") == daemon_eval.export("nucleus:p=0.9", "vllm")


def test_a_decoders_name_wins_over_a_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "greedy").mkdir()
    assert json.loads(daemon_eval.export("greedy", "vllm"))["temperature"] == 0
    with pytest.raises(UserError, match="no finished run"):
        daemon_eval.export("./greedy", "vllm")


def halved(input_ids, scores):
    return scores / 2


@dataclass(kw_only=True)
class Shouting(Sampler):
    def generate(self, prompts, context):
        return [each.text.upper() for each in super().generate(prompts, context)]


@pytest.mark.parametrize(
    ("decoder", "reason"),
    [
        ("beam", "beam is not one request"),
        ("daemon", "daemon is not one request"),
        (Shouting, "Shouting is not one request"),
        (halved, "a logits processor"),
        ("model-card", "Give --model"),
        ("nucleos", "Did you mean 'nucleus'"),
    ],
)
def test_a_decoder_that_cannot_be_exported_is_refused_with_the_reason(decoder, reason):
    with pytest.raises(UserError, match=reason):
        daemon_eval.export(decoder, "llama.cpp")


class Flags(Exporter):
    def render(self, request, model):
        return f"--top-p {request.top_p}"


@hookimpl
def register_exporters(register):
    register("flags", Flags)


def test_a_plugin_adds_an_engine():
    assert daemon_eval.export("nucleus", "flags", plugins=[__file__]) == "--top-p 0.95"
