"""These layers use the CPU's fastest matrix products. Everything else stays float32."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from daemon_eval_plugins.backends.transformers.gelu import fuse_gelu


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
    """A float32 linear layer for the CPU, with its weights laid out once for the kernel."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, gelu: bool) -> None:
        super().__init__()
        # Models read their layers' dtype and device from this.
        self.weight = weight.new_empty(0)
        self.product = _cpu_product(weight.contiguous(), bias, dtype, gelu)

    def forward(self, states: Tensor) -> Tensor:
        return self.product(states).float()


def _gelu(states: Tensor) -> Tensor:
    """Compute the tanh form of GELU through a sigmoid, which takes half the time of torch's own."""
    slope = math.sqrt(8 / math.pi)
    return (states * states).mul_(0.044715 * slope).add_(slope).mul_(states).sigmoid_().mul_(states)


def _cpu_product(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype, gelu: bool
) -> Callable[[Tensor], Tensor]:
    activation = _gelu if gelu else nn.Identity()
    if dtype == torch.float16 and has_fbgemm():
        # Only the weights are halved. The arithmetic stays float32.
        packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return lambda states: activation(torch.ops.quantized.linear_dynamic_fp16(states, packed))
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    if _has_onednn(dtype):
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, 128)
        fused: tuple[object, ...] = ("gelu", [], "tanh") if gelu else ("none", [], "")
        return lambda x: torch.ops.mkldnn._linear_pointwise(x.to(dtype), weight, bias, *fused)
    # This gives the same rounding, in arithmetic that this CPU does not have to emulate.
    weight, bias = weight.float(), None if bias is None else bias.float()
    return lambda x: activation(nn.functional.linear(x.to(dtype).float(), weight, bias)).to(dtype)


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
        self.product = _cpu_product(centred, head.bias, dtype, gelu=False)

    def forward(self, states: Tensor) -> Tensor:
        return self.product(states).float().add_(states.float() @ self.mean_row.T)


def optimise(module: PreTrainedModel, dtype: torch.dtype) -> None:
    """Swap layers for faster ones that compute the same function."""
    head = module.get_output_embeddings()
    if type(head) is nn.Linear and dtype != torch.float32:
        module.set_output_embeddings(CentredHead(head, dtype))
    fuse_gelu(module, lambda layer: PackedLinear(layer.weight.T, layer.bias, dtype, gelu=True))
    pack_linears(module, dtype)


def pack_linears(module: nn.Module, dtype: torch.dtype) -> None:
    """Replace each plain linear layer with a `PackedLinear`."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear | Conv1D) and _is_plain(child):
                weight = child.weight.T if type(child) is Conv1D else child.weight
                setattr(parent, name, PackedLinear(weight, child.bias, dtype, gelu=False))


def _is_plain(layer: nn.Module) -> bool:
    """Rule out subclasses, such as quantised layers and routers, which have their own forward."""
    return type(layer) in (nn.Linear, Conv1D)
