"""A causal language model is loaded here. Any other model is refused, with the cause."""

import copy
import itertools
from importlib.util import find_spec
from typing import Any

import torch
import transformers
from transformers import PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
from transformers.quantizers.auto import AutoHfQuantizer

from daemon_eval import Model, UserError


def not_causal_error(model: Model, cause: str) -> UserError:
    return UserError(
        f"{model.name} is not a causal language model: {cause}. "
        "Name one that continues a text, such as gpt2."
    )


def check_causal(model: Model) -> None:
    """Refuse an unsuitable model, as far as that is possible without reading its weights."""
    config, loaded = model.config, model.loaded
    # transformers will load BART's decoder alone, with a random output layer.
    is_lone_decoder = loaded is not None and any(
        name in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES.values()
        and name != type(loaded).__name__
        for name in config.architectures or []
    )
    if config.is_encoder_decoder or is_lone_decoder:
        raise not_causal_error(model, f"{config.model_type} is an encoder-decoder")
    if loaded is None and _auto_class(config) is None:
        raise not_causal_error(model, f"transformers has no such class for {config.model_type}")
    if loaded is not None and loaded.get_output_embeddings() is None:
        raise not_causal_error(model, f"a {type(loaded).__name__} has no output layer over tokens")
    if loaded is None and model.has_adapter and not find_spec("peft"):
        raise UserError(
            f"{model.name} is an adapter, which needs peft. In a clone, run: pip install '.[tune]'"
        )


def load_checkpoint(model: Model, dtype: torch.dtype, **options: Any) -> PreTrainedModel:
    """Load the model's files, and any adapter. `options` go to `from_pretrained`."""
    if model.base is not None:
        with model.base.loading():
            base = load_checkpoint(model.base, dtype, **options)
        return _with_adapter(model, base, options)
    quantisation = getattr(model.config, "quantization_config", None)
    if quantisation and not AutoHfQuantizer.supports_quant_method(quantisation):
        raise _quantisation_error(model, "transformers does not know that method.")
    try:
        module, report = _auto_class(model.config).from_pretrained(
            model.name, dtype=dtype, trust_remote_code=False, output_loading_info=True, **options
        )
    except (ImportError, RuntimeError, ValueError) as error:
        if quantisation:
            raise _quantisation_error(model, str(error).strip()) from error
        raise
    if missing := sorted(report["missing_keys"]):
        more = f" and {len(missing) - 1} more" if missing[1:] else ""
        raise UserError(
            f"{model.name} has no weights for {missing[0]}{more}, which would be random. Name a "
            f"checkpoint that was saved from a whole {type(module).__name__}."
        )
    whole: PreTrainedModel = module
    return whole


def share_weights(model: Model, device: torch.device, dtype: torch.dtype) -> PreTrainedModel:
    """Copy the caller's model but share its weights, so that swapping layers leaves it intact."""
    # RWKV divides some of its weights in place when it is first run.
    must_copy = hasattr(model.config, "rescale_every")
    shared: dict[int, Any] = {}
    for tensor in itertools.chain(model.loaded.parameters(), model.loaded.buffers()):
        view = tensor.detach().to(device, copy=must_copy)
        if isinstance(tensor, torch.nn.Parameter) and view.is_floating_point():
            view = torch.nn.Parameter(view.to(dtype), requires_grad=False)
        shared[id(tensor)] = view
    module = copy.deepcopy(model.loaded, shared)
    for part in module.modules():
        # A compiled `forward` is not copied, so it would still run the caller's layers.
        if hasattr(vars(part).get("forward"), "_torchdynamo_orig_callable"):
            del part.forward
    return _unwrapped(model, module)


def _auto_class(config: Any) -> Any:
    """Pick the class to load with. A model that also takes images is run on text alone."""
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForCausalLM
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    return None


def _quantisation_error(model: Model, cause: str) -> UserError:
    method = model.config.quantization_config.get("quant_method", "bitsandbytes")
    return UserError(
        f"{model.name} is quantised with {method}, and cannot be loaded here. An unquantised copy "
        f"needs no other library. ({cause})"
    )


def _with_adapter(model: Model, base: PreTrainedModel, options: dict[str, Any]) -> PreTrainedModel:
    """Attach the adapter unmerged, since half precision would round its small changes away."""
    from peft import PeftModel

    # peft would write the adapter's layers into the base model's own files.
    if "disk" in getattr(base, "hf_device_map", {}).values():
        raise UserError(
            f"The adapter {model.name} cannot be put on layers that are read from disk. Raise "
            "gpu-gib or cpu-gib, or merge it with merge_and_unload() and save that."
        )
    try:
        module = PeftModel.from_pretrained(
            base, model.name, torch_device="cpu", strict_adapter_check="error", **options
        )
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(
            f"The adapter {model.name} cannot be put on its base model, {base.name_or_path}. "
            f"Merge it where it was trained, with merge_and_unload(), and save that. ({cause})"
        ) from error
    return _unwrapped(model, module)


def _unwrapped(model: Model, module: Any) -> PreTrainedModel:
    """Return the transformers model inside a PeftModel, with the adapter's layers still in it."""
    if hasattr(module, "get_base_model"):
        adapter = module.active_peft_config
        is_activated = getattr(adapter, "alora_invocation_tokens", None)
        if adapter.is_prompt_learning or is_activated or adapter.peft_type in ("POLY", "XLORA"):
            kind = "activated LoRA" if is_activated else adapter.peft_type.value
            raise UserError(
                f"The adapter of {model.name} is of the kind {kind}, which cannot run here. "
                "Only those that change the model's layers alike for every text can, such as LoRA."
            )
        module = module.get_base_model()
    inner: PreTrainedModel = getattr(module, "_orig_mod", module)
    return inner
