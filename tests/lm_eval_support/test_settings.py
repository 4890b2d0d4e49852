"""lm-eval's flags and a checkpoint's own settings, as they reach our tasks and our model."""

import json
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, GenerationConfig

import tiny
from daemon_eval import UserError
from daemon_eval.lm_eval import TASKS

pytest.importorskip("lm_eval")

from lm_eval import simple_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager

import daemon_eval.lm_eval.task
from daemon_eval.lm_eval.model import DaemonLM

pytestmark = pytest.mark.filterwarnings("ignore:daemon_file")  # notes on a random model's texts

TURNS = [{"role": "user", "content": "the ship"}]
THINKING = (
    "{{ strftime_now('%Y-%m-%d') }} {{ tone }}: {{ messages[0].content }} =>"
    "{{ '<think></think>' if enable_thinking is false else '<think>' }}"
)


@pytest.fixture
def evaluate(tiny_folder, tmp_path):
    """Run `daemon_file` on six prompts, from the documents that `corpus` seeds."""

    def evaluated(model, corpus=0, **options):
        data = tmp_path / f"{corpus}.json"
        data.write_text(json.dumps([{"text": x} for x in tiny.documents(20, seed=corpus)]))
        own = {"data": str(data), "model": tiny_folder, "metrics": ["diversity"], "eval_size": 6}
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
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda _: None)  # it runs pip


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    folder = tiny.save(tmp_path_factory.mktemp("thinker"))
    tiny.tokenizer(chat_template=THINKING).save_pretrained(folder)
    return folder


def texts(results):
    return [sample["resps"][0][0] for sample in results["samples"]["daemon_file"]]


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
