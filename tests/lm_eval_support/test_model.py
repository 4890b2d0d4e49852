"""Our model runs on the real lm_eval."""

from importlib.metadata import entry_points

import pytest
import torch
from transformers import AutoModelForCausalLM

import daemon_eval
import tiny
from daemon_eval import UserError
from daemon_eval.cli import main
from daemon_eval.lm_eval import TASKS

pytest.importorskip("lm_eval")

from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM
from lm_eval.api.registry import get_model

from daemon_eval.lm_eval.model import DaemonLM

TURNS = [{"role": "user", "content": "the ship"}]

THINKING = (
    "{{ strftime_now('%Y-%m-%d') }} {{ tone }}: {{ messages[0].content }} =>"
    "{{ '<think></think>' if enable_thinking is false else '<think>' }}"
)


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    folder = tiny.save(tmp_path_factory.mktemp("thinker"))
    tiny.tokenizer(chat_template=THINKING).save_pretrained(folder)
    return folder


def requests(*prompts, doc=None, **arguments):
    return [Instance("generate_until", doc or {}, (prompt, arguments), 0) for prompt in prompts]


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
    fit = daemon_eval.fit("daemon:candidates=2", **fitting, out=tmp_path / "mu.json")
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


def test_a_one_candidate_fit_writes_at_the_tasks_length(fitting, tmp_path):
    fit = daemon_eval.fit("daemon:candidates=1", **fitting, out=tmp_path / "mu.json")
    model = DaemonLM(fit=str(tmp_path / "mu.json"), seed=0)
    longer = daemon_eval.generate("the", fit, max_new_tokens=20)
    assert model.generate_until(requests("the", max_gen_toks=20)) == [longer]


def test_lm_evals_cache_never_replays_another_decoder(tiny_folder, tmp_path):
    for _ in range(2):
        cached = CachingLM(DaemonLM(tiny_folder, "nucleus"), str(tmp_path / "cache.db"))
        cached.generate_until(requests("the", max_gen_toks=3))
    with pytest.raises(UserError, match="--use_cache"):
        CachingLM(DaemonLM(tiny_folder, "nucleus", p=0.5), str(tmp_path / "cache.db"))


@pytest.mark.parametrize("loaded", [False, True])
def test_log_likelihoods_have_the_precision_asked_for(tmp_path, loaded):
    module, words = tiny.model("llama").to(torch.bfloat16), tiny.shared_tokenizer()
    module.save_pretrained(tmp_path)
    words.save_pretrained(tmp_path)
    model = DaemonLM((module, words) if loaded else str(tmp_path), dtype="float32", device="cpu")
    ((found, _),) = model.loglikelihood([Instance("loglikelihood", {}, ("the", " old ship"), 0)])
    start, ids = words.encode("the"), words.encode(" old ship")
    exact = tiny.total(tiny.plain_logprobs(module.float(), start, ids), ids)
    assert found == pytest.approx(exact, abs=1e-4)


def test_log_likelihoods_of_an_adapters_folder_are_the_adapted_models(tmp_path):
    peft, words = pytest.importorskip("peft"), tiny.shared_tokenizer()
    base = AutoModelForCausalLM.from_pretrained(tiny.save(tmp_path / "base", "llama"))
    adapted = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False)).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    model = DaemonLM(str(tmp_path / "adapter"), device="cpu")
    ((found, _),) = model.loglikelihood([Instance("loglikelihood", {}, ("the", " old ship"), 0)])
    start, ids = words.encode("the"), words.encode(" old ship")
    exact = tiny.total(tiny.plain_logprobs(adapted, start, ids), ids)
    assert found == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "framed"),
    [
        ({}, ": the ship =><think></think>"),
        ({"enable_thinking": True}, ": the ship =><think>"),
        ({"chat_template_args": {"tone": "dry"}}, "dry: the ship =><think></think>"),
        ({"template_options": {"tone": "dry"}, "enable_thinking": True}, "dry: the ship =><think>"),
    ],
)
def test_the_chat_template_takes_options_and_no_date(thinker, arguments, framed):
    model = DaemonLM(thinker, **arguments)
    assert model.apply_chat_template(TURNS) == f"2026-01-01 {framed}"
    assert (model.tokenizer_name == DaemonLM(thinker).tokenizer_name) == (not arguments)


def test_an_answers_log_likelihood_is_not_that_of_reasoning(thinker):
    model = DaemonLM(thinker, enable_thinking=True, device="cpu")
    framed = model.apply_chat_template(TURNS)
    asked, closed = (
        [Instance("loglikelihood", {}, (prompt, "old"), 0) for prompt in (first, "the")]
        for first in (framed, f"{framed}</think>\n\n")
    )
    assert model.loglikelihood(asked) == get_model("hf")(thinker, device="cpu").loglikelihood(
        closed
    )


def test_template_options_that_cannot_work_are_refused(thinker, tiny_folder):
    with pytest.raises(UserError, match="as JSON"):
        DaemonLM.create_from_arg_string(f"pretrained={thinker},chat_template_args=tone")
    with pytest.raises(UserError, match="no option 'tune'"):
        DaemonLM(thinker, chat_template_args={"tune": "dry"})
    with pytest.raises(UserError, match="no chat template"):
        DaemonLM(tiny_folder).apply_chat_template(TURNS)
