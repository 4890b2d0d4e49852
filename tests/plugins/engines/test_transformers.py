"""`generate()`, given an exported config, draws with the local backend's probabilities."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, GenerationConfig

import daemon_eval
import tiny

TEXTS, SAME, DIFFERENT = 8, 1e-3, 0.1
SPECS = [
    *("sample", "model-card", "epsilon:epsilon=0.01", "eta:epsilon=0.05", "sample:top-h=0.6"),
    "sample:temperature=1.5,top-k=30,typical=0.9,top-p=0.9,min-p=0.05",
    "sample:repetition-penalty=1.3,no-repeat-ngram=2",
    "biased:end=14",
    # These are restated, since transformers applies the temperature first.
    *("llama-cpp:temperature=1.5,top-p=1", "llama-cpp:temperature=1"),
]


def exported(spec, measured, **settings):
    return json.loads(daemon_eval.export(spec, "transformers", model=measured.folder, **settings))


def installed(config, measured, folder):
    """Load a copy of the checkpoint, in which this config has replaced its own."""
    shutil.copytree(measured.folder, folder, dirs_exist_ok=True)
    (folder / "generation_config.json").write_text(json.dumps(config))
    return AutoModelForCausalLM.from_pretrained(folder)


def drawn(module, measured, count=TEXTS, **options):
    """Return each text's ids, and the log-probability with which `generate()` drew them."""
    tokenizer, ends = measured.context.model.tokenizer.inner, measured.context.model.eos_ids
    prompts = tokenizer([measured.system + measured.user] * count, return_tensors="pt")
    torch.manual_seed(0)
    output = module.generate(**prompts, return_dict_in_generate=True, output_scores=True, **options)
    steps = torch.stack(output.scores, 1).log_softmax(2)
    # The backend counts every token that would have ended the text.
    steps[..., ends] = steps[..., ends].logsumexp(2, keepdim=True)
    texts = []
    for ids, each in zip(output.sequences[:, -steps.shape[1] :].tolist(), steps, strict=True):
        length = next((at + 1 for at, token in enumerate(ids) if token in ends), len(ids))
        texts.append((ids[:length], tiny.total(each, ids[:length])))
    return texts


@pytest.mark.parametrize("spec", SPECS)
def test_an_exported_config_gives_the_measured_probabilities(spec, measured, tmp_path):
    module = installed(exported(spec, measured, max_new_tokens=measured.length), measured, tmp_path)
    texts = drawn(module, measured)
    assert measured.gap(measured.request(spec), texts) < SAME
    assert spec == "sample" or measured.gap(measured.request("sample"), texts) > DIFFERENT


def test_greedy_writes_the_measured_text_and_can_be_saved_again(measured, tmp_path):
    spec = "sample:temperature=0,top-p=0.5,repetition-penalty=1.5"
    module = installed(exported(spec, measured, max_new_tokens=measured.length), measured, tmp_path)
    ((ids, _),) = drawn(module, measured, 1)
    assert ids == list(measured.draw(measured.request(spec), 1)[0].token_ids)
    module.generation_config.save_pretrained(tmp_path)


@pytest.mark.parametrize("left_out", [None, "temperature", "top_k", "top_p", "repetition_penalty"])
def test_a_setting_that_is_left_out_fails_that_check(left_out, measured):
    """Passed as an argument, a config gets what it lacks from the checkpoint, and top-k is 50."""
    config = exported("sample", measured, max_new_tokens=measured.length)
    config.pop(left_out, None)
    module = AutoModelForCausalLM.from_pretrained(measured.folder)
    texts = drawn(module, measured, generation_config=GenerationConfig(**config))
    gap = measured.gap(measured.request("sample"), texts)
    assert gap > DIFFERENT if left_out else gap < SAME


def test_the_same_numbers_in_the_wrong_order_fail_that_check(measured, tmp_path):
    spec = "sample:temperature=1.5,min-p=0.1,order=llama.cpp"
    config = exported(spec, measured, max_new_tokens=measured.length) | {"min_p": 0.1}
    texts = drawn(installed(config, measured, tmp_path), measured)
    assert measured.gap(measured.request(spec), texts) > DIFFERENT


def test_the_checkpoint_keeps_its_end_of_text_ids_and_has_no_length_limit(measured, tmp_path):
    module = installed(exported("sample", measured), measured, tmp_path)
    assert module.generation_config.eos_token_id == [1, 2]
    ((ids, _),) = drawn(module, measured, 1)
    assert len(ids) > 100
