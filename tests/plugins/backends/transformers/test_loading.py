"""Wrapped models and adapters give their own probabilities, and other models are refused."""

import json
import shutil
import sys
from importlib.util import find_spec

import httpx2
import peft
import pytest
import torch
import transformers
from huggingface_hub import constants
from huggingface_hub.utils import _http

import tiny
from daemon_eval import Model, Request, UserError
from daemon_eval.runtime.context import RunContext
from harness.test_preparing import Hub

PROMPTS = tiny.prompts("the old ship was built near the river", "a", "good morning")
DEFAULT, MAPPED = "transformers:device=cpu", "transformers:device=cpu,device-map=auto"
SIZE = {"vocab_size": len(tiny.shared_tokenizer())}
SHAPE = tiny.SHAPES["llama"] | SIZE
NOT_CAUSAL = {
    "BartForConditionalGeneration": (
        {**SIZE, "d_model": 16, "encoder_layers": 1, "decoder_layers": 1},
        "bart is an encoder-decoder",
    ),
    "T5ForConditionalGeneration": (
        {**SIZE, "d_model": 16, "num_layers": 1},
        "t5 is an encoder-decoder",
    ),
    "RobertaForMaskedLM": (SHAPE, "reads later tokens"),
    "LlamaModel": (SHAPE, "no weights for lm_head.weight|no output layer"),
}


def backend(source, spec=DEFAULT):
    loaded = isinstance(source, torch.nn.Module)
    model = Model((source, tiny.shared_tokenizer()) if loaded else source)
    return RunContext(model, Request(6), spec).backend


def saved(module, folder):
    module.save_pretrained(folder)
    tiny.shared_tokenizer().save_pretrained(folder)
    return folder


def built(name, options):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**options)).eval()


def with_lora(base, **options):
    options = {"r": 2, "target_modules": "all-linear", "init_lora_weights": False} | options
    return peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", **options)).eval()


def assert_exact(ours, module):
    request = Request(6, count=2, stop_at_eos=False)
    for prompt, group in zip(PROMPTS, ours.sample(PROMPTS, request), strict=True):
        context = tiny.shared_tokenizer().encode(prompt.text)
        for drawn in group:
            ids = drawn.token_ids
            plain = tiny.total(tiny.plain_logprobs(module, context, ids), ids)
            assert drawn.logprob == pytest.approx(plain, abs=2e-3)
            (scored,) = ours.score([prompt.text], [ids], request)
            assert scored.logprob == pytest.approx(plain, abs=2e-3)


@pytest.fixture
def adapted(tmp_path):
    """Return a model with an adapter, and the folder that holds the adapter alone."""
    base = tiny.save(tmp_path / "base", "llama")
    module = with_lora(transformers.AutoModelForCausalLM.from_pretrained(base))
    module.save_pretrained(tmp_path / "adapter")
    return module, tmp_path / "adapter"


@pytest.mark.parametrize(
    ("architecture", "options"), [("llama", {}), ("llama", {"use_dora": True}), ("mistral", {})]
)
def test_a_loaded_peft_model_is_exact(architecture, options):
    module = with_lora(tiny.model(architecture), **options)
    ours = backend(module)
    assert_exact(ours, module)
    assert ours.runner.shares_prompts
    assert ours.last_states(["the old ship"], 8).shape == (1, 32)


@pytest.mark.parametrize("compiled", ["model", "forward", "adapted"])
def test_a_compiled_model_is_exact(compiled):
    plain, module = tiny.model("llama"), tiny.model("llama")
    if compiled == "adapted":
        plain = module = with_lora(module)
    if compiled == "forward":
        module.forward = torch.compile(module.forward, backend="eager")
    else:
        module = torch.compile(module, backend="eager")
    ours = backend(module, f"{DEFAULT},dtype=float32")
    assert_exact(ours, plain)
    assert ours.runner.shares_prompts


def test_a_loaded_adapters_revision_follows_its_scale_and_whether_it_is_on():
    weak, strong = (with_lora(tiny.model("llama"), lora_alpha=alpha) for alpha in (2, 8))
    revisions = [backend(module).model.revision for module in (weak, strong)]
    with strong.disable_adapter():
        revisions.append(backend(strong).model.revision)
    assert len(set(revisions)) == 3


def test_an_adapter_that_adds_to_the_prompt_is_refused():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(UserError, match="PROMPT_TUNING"):
        backend(peft.get_peft_model(tiny.model(), config)).sample(PROMPTS, Request(2))


@pytest.mark.parametrize("spec", [DEFAULT, MAPPED])
def test_an_adapters_folder_runs(adapted, spec):
    module, folder = adapted
    assert_exact(backend(folder, spec), module)


def test_an_adapter_is_not_put_on_layers_that_stay_on_disk(adapted):
    with pytest.raises(UserError, match="read from disk"):
        backend(adapted[1], f"{MAPPED},cpu-gib=0.00013").sample(PROMPTS, Request(2))


def test_an_adapter_on_the_hub_runs_and_is_downloaded_with_its_base(adapted, monkeypatch):
    module, folder = adapted
    config = json.loads((folder / "adapter_config.json").read_text())
    config["base_model_name_or_path"] = "own/base"
    (folder / "adapter_config.json").write_text(json.dumps(config))
    served = Hub(folder.parent)
    client = httpx2.Client(
        transport=httpx2.MockTransport(served),
        event_hooks={"request": [_http.hf_request_event_hook]},
    )
    monkeypatch.setattr(_http, "_GLOBAL_CLIENT", client)
    monkeypatch.setattr(_http, "_GLOBAL_CLIENT_FACTORY", lambda: client)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder.parent / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    model = Model("own/adapter")
    assert Model("own/base").revision in model.revision and model.needs_download
    model.download()
    served.is_reachable = False
    assert_exact(backend("own/adapter"), module)


def test_an_adapters_own_tokenizer_comes_before_its_bases(adapted):
    _, folder = adapted
    bare = Model(folder)
    assert not bare.tokenizer.has_chat_template and bare.tokenizer_revision
    tiny.tokenizer(chat_template="{{ messages[0].content }}").save_pretrained(folder)
    assert Model(folder).tokenizer.has_chat_template
    assert Model(folder).tokenizer_revision != bare.tokenizer_revision


def test_an_adapters_revision_follows_it_and_its_base(adapted):
    module, folder = adapted
    revisions = {Model(folder).revision}
    tiny.save(folder.parent / "base", "llama", seed=1)
    revisions.add(Model(folder).revision)
    next(weight for name, weight in module.named_parameters() if "lora" in name).data += 1
    module.save_pretrained(folder)
    assert len(revisions | {Model(folder).revision}) == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no peft", r"needs peft.*\[tune\]"),
        ("no base", "adapter for .*base"),
        ("other base", "cannot be put"),
    ],
)
def test_an_adapter_that_cannot_run_is_refused_with_the_cause(adapted, monkeypatch, fault, message):
    _, folder = adapted
    if fault == "no peft":
        monkeypatch.setitem(sys.modules, "peft", None)
    else:
        shutil.rmtree(folder.parent / "base")
    if fault == "other base":
        saved(tiny.model("llama", hidden_size=16), folder.parent / "base")
    with pytest.raises(UserError, match=message):
        backend(folder).sample(PROMPTS, Request(2))


@pytest.mark.parametrize("name", NOT_CAUSAL)
def test_what_is_no_causal_model_is_refused_with_the_cause(name, tmp_path):
    options, cause = NOT_CAUSAL[name]
    module = built(name, options)
    saved(module, tmp_path)
    for each in (backend(tmp_path), backend(tmp_path, MAPPED), backend(module)):
        with pytest.raises(UserError, match=cause):
            each.sample(PROMPTS, Request(2))


def test_barts_decoder_loaded_alone_is_refused(tmp_path):
    name = "BartForConditionalGeneration"
    saved(built(name, NOT_CAUSAL[name][0]), tmp_path)
    half = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    with pytest.raises(UserError, match="encoder-decoder"):
        backend(half).sample(PROMPTS, Request(2))


@pytest.mark.parametrize(
    ("quantisation", "library"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bitsandbytes"),
        ({"quant_method": "gptq", "bits": 4}, "optimum"),
        ({"quant_method": "awq"}, "gptqmodel"),
        ({"quant_method": "compressed-tensors"}, "compressed_tensors"),
        ({"quant_method": "unheard-of"}, "unheard_of"),
    ],
)
def test_a_quantised_checkpoint_without_its_library_is_refused(quantisation, library, tmp_path):
    if find_spec(library):
        pytest.skip(f"{library} is installed")
    tiny.save(tmp_path, "llama")
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"quantization_config": quantisation})
    )
    for spec in (DEFAULT, MAPPED):
        with pytest.raises(UserError, match=f"quantised with {quantisation['quant_method']}"):
            backend(tmp_path, spec).sample(PROMPTS, Request(2))


def test_mistral3_runs_on_text_alone(tmp_path):
    text = {"model_type": "mistral", **SHAPE, "head_dim": 8, "initializer_range": 0.2}
    vision = {"model_type": "pixtral", "hidden_size": 16, "intermediate_size": 16, "head_dim": 8}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    options = {"text_config": text, "vision_config": vision}
    module = built("Mistral3ForConditionalGeneration", options)
    ours = backend(saved(module, tmp_path))
    assert_exact(ours, module)
    assert ours.start(PROMPTS, Request(1, states=True)).states.shape[::2] == (3, 32)
    assert ours.last_states(["the old ship"], 8).shape == (1, 32)
