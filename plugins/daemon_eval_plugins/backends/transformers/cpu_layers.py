"""These layers use the CPU's fastest matrix products. Everything else stays float32."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from daemon_eval_plugins.backends.transformers.gelu import fuse_gelu

type Activation = Literal["none", "gelu", "swish"]  # These are oneDNN's names.

_ACTIVATIONS: dict[str, Activation] = {"SiLUActivation": "swish", "GELUTanh": "gelu"}
# Each of these computes down_proj(act_fn(gate_proj(x)) * up_proj(x)), and nothing else.
_GATED_MLPS = {
    f"{name}MLP"
    for name in ("Llama", "Mistral", "Qwen2", "Qwen3", "Qwen3_5", "Gemma2", "Gemma3", "SmolLM3")
}


def has_fbgemm() -> bool:
    operators = ("linear_prepack_fp16", "linear_dynamic_fp16")
    has_operators = all(hasattr(torch.ops.quantized, name) for name in operators)
    return has_operators and torch.backends.quantized.engine in ("x86", "fbgemm")


def has_bfloat16() -> bool:
    """Tell whether the CPU has bfloat16 instructions, and torch the operators that use them."""
    return _has_onednn(torch.bfloat16) and _call_if_present(torch.cpu, "_is_avx512_bf16_supported")


def _has_onednn(dtype: torch.dtype) -> bool:
    """Look for oneDNN's operators. They are private, so any release of torch may lack them."""
    operators = ("_reorder_linear_weight", "_linear_pointwise")
    if not all(hasattr(torch.ops.mkldnn, name) for name in operators):
        return False
    if dtype == torch.bfloat16 and not _call_if_present(
        torch.ops.mkldnn, "_is_mkldnn_bf16_supported"
    ):
        return False
    return dtype != torch.float16 and bool(torch.backends.mkldnn.is_available())


def _call_if_present(namespace: object, function: str) -> bool:
    return hasattr(namespace, function) and bool(getattr(namespace, function)())


class PackedLinear(nn.Module):
    """A linear layer for the CPU, with its weights laid out once for the kernel.

    Args:
        layer: The layer that this replaces.
        dtype: The precision of the product.
        activation: An activation to apply inside the product.
        widens: Whether the result must be float32. One that only feeds another product need not.
    """

    def __init__(
        self,
        layer: nn.Linear | Conv1D,
        dtype: torch.dtype,
        activation: Activation = "none",
        widens: bool = True,
    ) -> None:
        super().__init__()
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        # Models read their layers' dtype and device from this.
        self.weight, self.widens = weight.new_empty(0), widens
        self.product = _cpu_product(weight, layer.bias, dtype, activation)

    def forward(self, states: Tensor) -> Tensor:
        output = self.product(states)
        return output.float() if self.widens else output


def _gelu(states: Tensor) -> Tensor:
    """Compute the tanh form of GELU through a sigmoid, which takes half the time of torch's own."""
    slope = math.sqrt(8 / math.pi)
    return (states * states).mul_(0.044715 * slope).add_(slope).mul_(states).sigmoid_().mul_(states)


_FUNCTIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "none": nn.Identity(),
    "gelu": _gelu,
    "swish": nn.SiLU(inplace=True),
}


def _cpu_product(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype, activation: Activation = "none"
) -> Callable[[Tensor], Tensor]:
    after = _FUNCTIONS[activation]
    if dtype == torch.float16 and has_fbgemm():
        # Only the weights are halved. The arithmetic stays float32.
        packed = torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), bias)
        return lambda states: after(torch.ops.quantized.linear_dynamic_fp16(states, packed))
    weight, bias = weight.to(dtype).contiguous(), None if bias is None else bias.to(dtype)
    if _has_onednn(dtype):
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, 128)
        fused: tuple[object, ...] = (activation, [], "tanh" if activation == "gelu" else "")
        product = torch.ops.mkldnn._linear_pointwise.default
        return lambda x: product(x.to(dtype), weight, bias, *fused)
    # This gives the same rounding, in arithmetic that this CPU does not have to emulate.
    weight, bias = weight.float(), None if bias is None else bias.float()
    return lambda x: after(nn.functional.linear(x.to(dtype).float(), weight, bias)).to(dtype)


class CentredHead(nn.Module):
    """An output layer that works in half precision.

    GPT-2's logits sit near −107, where bfloat16 steps by 0.5. So the product leaves out the
    mean row, and that offset is added back in float32.
    """

    def __init__(self, head: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = head.weight.new_empty(0)
        self.mean_row = head.weight.float().mean(0, keepdim=True)
        centred = head.weight.float() - self.mean_row
        self.product = _cpu_product(centred, head.bias, dtype)

    def forward(self, states: Tensor) -> Tensor:
        return self.product(states).float().add_(states.float() @ self.mean_row.T)


def optimise(module: PreTrainedModel, dtype: torch.dtype) -> None:
    """Swap layers for faster ones that compute the same function."""
    head = module.get_output_embeddings()
    if type(head) is nn.Linear and dtype != torch.float32:
        module.set_output_embeddings(CentredHead(head, dtype))
    fuse_gelu(module, lambda layer: PackedLinear(layer, dtype, "gelu", widens=False))
    for layer in list(module.modules()):
        if type(layer).__name__ in _GATED_MLPS:
            _fuse_gate(layer, dtype)
    pack_linears(module, dtype)


def pack_linears(module: nn.Module, dtype: torch.dtype) -> None:
    """Replace each plain linear layer with a `PackedLinear`."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear | Conv1D) and _is_plain(child):
                setattr(parent, name, PackedLinear(child, dtype))


def _fuse_gate(mlp: Any, dtype: torch.dtype) -> None:
    activation = _ACTIVATIONS.get(type(mlp.act_fn).__name__)
    if activation and all(map(_is_plain, (mlp.gate_proj, mlp.up_proj, mlp.down_proj))):
        mlp.gate_proj = PackedLinear(mlp.gate_proj, dtype, activation, widens=False)
        mlp.up_proj, mlp.act_fn = PackedLinear(mlp.up_proj, dtype, widens=False), nn.Identity()


def _is_plain(layer: nn.Module) -> bool:
    """Rule out subclasses, such as quantised layers and routers, which have their own forward."""
    return type(layer) in (nn.Linear, Conv1D)
