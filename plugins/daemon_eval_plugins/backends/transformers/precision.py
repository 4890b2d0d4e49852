"""Where a model runs, and in what precision. Both are settled without reading its weights."""

from dataclasses import dataclass

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, DynamicCache, DynamicLayer

from daemon_eval import Model, UserError
from daemon_eval_plugins.backends.transformers.cpu_layers import has_bfloat16, has_fbgemm
from daemon_eval_plugins.backends.transformers.device_map import DeviceMap
from daemon_eval_plugins.backends.transformers.loading import check_kind


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str
    device_map: DeviceMap | None = None  # `device` is then the first layer's

    @classmethod
    def choose(
        cls, model: Model, device: str, precision: str, device_map: DeviceMap | None = None
    ) -> "Placement":
        check_kind(model)
        if device == "auto":
            available = "cuda" if torch.cuda.is_available() else "cpu"
            device = available if model.loaded is None else model.loaded.device
        try:
            place = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"Cannot use device={device}. Try cpu or cuda. ({error})") from error
        if device_map:
            # It keeps its own output layer, whose half-precision logits are too coarse a default.
            is_wide = precision == "auto" or place.type == "cpu"
            return cls(place, "float32" if is_wide else precision, device_map)
        if place.type == "cpu" and not can_be_packed(model):
            precision = "float32"  # such a model keeps its own layers, which gain nothing from less
        return cls(place, _default(model, place) if precision == "auto" else precision)

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.precision)
        return dtype

    @property
    def state_dtype(self) -> torch.dtype:
        """Of everything but the matrix products. The CPU gains nothing from narrowing it."""
        return torch.float32 if self.device.type == "cpu" else self.dtype


def has_full_attention(model: Model) -> bool:
    """Whether every layer attends to the whole past, through an attention that can be swapped."""
    architecture = model.loaded
    if architecture is None:
        architecture = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(model.config), None)
    if architecture is None or not architecture.is_backend_compatible():
        return False
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)


def can_be_packed(model: Model) -> bool:
    """Adapters and other architectures may reach into the weights, which packing takes away."""
    return has_full_attention(model) and not model.has_adapter


def cuda_default(model: Model) -> str:
    """float16 has three more bits, which GPT-2 needs. A model made in bfloat16 may overflow it."""
    stored = model.dtype
    if stored == torch.bfloat16:
        return "bfloat16"
    # Gemma and state-space models are among those that come in float32 and overflow float16.
    return "float16" if stored == torch.float16 or has_full_attention(model) else "float32"


def _default(model: Model, device: torch.device) -> str:
    if device.type == "cuda":
        precision = cuda_default(model)
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "float32" if precision == "bfloat16" and not is_native else precision
    if device.type == "cpu" and has_bfloat16():
        return "bfloat16"
    return "float16" if device.type == "cpu" and has_fbgemm() else "float32"
