"""A model's device and precision are chosen here, without reading its weights."""

from dataclasses import dataclass

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, DynamicCache

from daemon_eval import Model, UserError
from daemon_eval_plugins.backends.transformers.cpu_layers import has_bfloat16, has_fbgemm
from daemon_eval_plugins.backends.transformers.device_map import DeviceMap
from daemon_eval_plugins.backends.transformers.loading import check_causal

_ATTENTION_CACHES = {"DynamicLayer", "DynamicSlidingWindowLayer"}
_PACKED_HYBRIDS = {"qwen3_5", "qwen3_5_text", "lfm2"}


@dataclass(frozen=True)
class Placement:
    """The device that a model runs on, and the precision of its matrix products."""

    device: torch.device
    precision: str
    device_map: DeviceMap | None = None  # With a map, `device` is the first layer's.

    @classmethod
    def choose(
        cls, model: Model, device: str, precision: str, device_map: DeviceMap | None = None
    ) -> Placement:
        """Resolve the options that are `auto`, and refuse a device that cannot be used."""
        check_causal(model)
        if device == "auto":
            available = "cuda" if torch.cuda.is_available() else "cpu"
            device = available if model.loaded is None else model.loaded.device
        try:
            resolved = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"Cannot use device={device}. Try cpu or cuda. ({error})") from error
        if device_map:
            # A mapped model keeps its output layer, whose half-precision logits are too coarse.
            needs_float32 = precision == "auto" or resolved.type == "cpu"
            return cls(resolved, "float32" if needs_float32 else precision, device_map)
        if resolved.type == "cpu" and not can_be_packed(model):
            # Such a model keeps its own layers, which are no faster in half precision.
            precision = "float32"
        return cls(
            resolved, _default_precision(model, resolved) if precision == "auto" else precision
        )

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.precision)
        return dtype

    @property
    def state_dtype(self) -> torch.dtype:
        """Return the dtype of all but the matrix products. On a CPU, less would be no faster."""
        return torch.float32 if self.device.type == "cpu" else self.dtype

    @property
    def cache_dtype(self) -> torch.dtype:
        """Return the dtype of the keys and values, and so of attention's matrix products."""
        return self.dtype if self.dtype == torch.bfloat16 and has_bfloat16() else self.state_dtype


def attention_windows(model: Model) -> set[int | None]:
    """Return the sizes of the layers' sliding windows, with None for a layer that sees everything.

    The set is empty unless every layer has an attention that can be swapped for ours.
    """
    architecture = model.loaded
    if architecture is None:
        architecture = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(model.config), None)
    if architecture is None or not architecture.is_backend_compatible():
        return set()
    layers = DynamicCache(config=model.config).layers
    if not {type(layer).__name__ for layer in layers} <= _ATTENTION_CACHES:
        return set()
    return {getattr(layer, "sliding_window", None) for layer in layers}


def can_be_packed(model: Model) -> bool:
    """Tell whether weights can be packed. Adapters and unusual layers may read them directly."""
    is_usual = bool(attention_windows(model)) or model.config.model_type in _PACKED_HYBRIDS
    return is_usual and not model.has_adapter


def default_cuda_precision(model: Model) -> str:
    """Prefer float16, whose three more bits GPT-2 needs, unless the model may overflow it."""
    stored = model.dtype
    if stored == torch.bfloat16:
        return "bfloat16"
    # Gemma and state-space models are among those that come in float32 and overflow float16.
    has_full_attention = attention_windows(model) == {None}
    return "float16" if stored == torch.float16 or has_full_attention else "float32"


def _default_precision(model: Model, device: torch.device) -> str:
    if device.type == "cuda":
        precision = default_cuda_precision(model)
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "float32" if precision == "bfloat16" and not is_native else precision
    if device.type == "cpu" and has_bfloat16():
        return "bfloat16"
    return "float16" if device.type == "cpu" and has_fbgemm() else "float32"
