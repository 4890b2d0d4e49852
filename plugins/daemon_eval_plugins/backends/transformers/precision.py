"""Where a model runs, in what precision, and the matrix products that are fastest there."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from daemon_eval import Model, UserError


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, model: Model, device: str, precision: str) -> "Placement":
        if device == "auto":
            available = "cuda" if torch.cuda.is_available() else "cpu"
            device = available if model.loaded is None else model.loaded.device
        try:
            place = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"Cannot use device={device}. Try cpu or cuda. ({error})") from error
        return cls(place, _fastest_precision(place) if precision == "auto" else precision)

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.precision)
        return dtype

    @property
    def state_dtype(self) -> torch.dtype:
        """Of everything but the matrix products. The CPU gains nothing from narrowing it."""
        return torch.float32 if self.device.type == "cpu" else self.dtype


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return "bfloat16"
    return "float16" if device.type == "cpu" and _has_fbgemm() else "float32"


def _has_fbgemm() -> bool:
    engine = torch.backends.quantized.engine
    return engine in ("x86", "fbgemm") and hasattr(torch.ops.quantized, "linear_prepack_fp16")


class PackedLinear(nn.Module):
    """A float32 linear layer for the CPU, with its weights laid out once for the kernel."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, gelu: bool) -> None:
        super().__init__()
        # Models read their layers' dtype and device from this.
        self.weight = weight.new_empty(0)
        self.product = _cpu_product(weight.contiguous(), bias, dtype, gelu)

    def forward(self, states: Tensor) -> Tensor:
        return self.product(states).float()


def _cpu_product(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype, gelu: bool
) -> Callable[[Tensor], Tensor]:
    activation = nn.GELU("tanh") if gelu else nn.Identity()
    if dtype == torch.float16 and _has_fbgemm():
        # Only the weights are halved. The arithmetic stays float32.
        packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return lambda states: activation(torch.ops.quantized.linear_dynamic_fp16(states, packed))
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    if torch.backends.mkldnn.is_available() and (
        dtype == torch.float32
        or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    ):
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, 128)
        fused = ("gelu", [], "tanh") if gelu else ("none", [], "")
        return lambda x: torch.ops.mkldnn._linear_pointwise(x.to(dtype), weight, bias, *fused)
    # The same rounding, in arithmetic that this CPU does not have to emulate.
    weight, bias = weight.float(), None if bias is None else bias.float()
    return lambda x: activation(nn.functional.linear(x.to(dtype).float(), weight, bias)).to(dtype)


class CentredHead(nn.Module):
    """The output layer in half precision.

    GPT-2's logits sit near −107, where bfloat16 steps by 0.5. So the product leaves out the
    mean row, and that offset is added back in float32.
    """

    def __init__(self, head: nn.Linear, placement: Placement) -> None:
        super().__init__()
        self.weight = head.weight.new_empty(0)
        self.mean_row = head.weight.float().mean(0, keepdim=True)
        centred = head.weight.float() - self.mean_row
        self.product = _cpu_product(centred, head.bias, placement.dtype, gelu=False)

    def forward(self, states: Tensor) -> Tensor:
        return self.product(states).float().add_(states.float() @ self.mean_row.T)


class WideHead(nn.Module):
    """The output layer on CUDA: half-precision operands and a float32 result."""

    def __init__(self, head: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = head.weight, head.bias

    def forward(self, states: Tensor) -> Tensor:
        logits = torch.mm(states.flatten(0, -2), self.weight.T, out_dtype=torch.float32)
        logits = logits.unflatten(0, states.shape[:-1])
        return logits if self.bias is None else logits.add_(self.bias)


def tune(module: PreTrainedModel, placement: Placement) -> None:
    """Swap layers for faster ones that compute the same function."""
    on_cpu = placement.device.type == "cpu"
    head = module.get_output_embeddings()
    if type(head) is nn.Linear and placement.dtype != torch.float32:
        module.set_output_embeddings(CentredHead(head, placement) if on_cpu else WideHead(head))
    for parent in list(module.modules()):
        # GPT-2's MLP, whose activation can run inside the product before it.
        fuse = on_cpu and type(getattr(parent, "c_fc", None)) is Conv1D
        fuse = fuse and type(getattr(parent, "act", None)) is NewGELUActivation
        for name, child in parent.named_children():
            if type(child) is NewGELUActivation:
                setattr(parent, name, nn.Identity() if fuse else nn.GELU("tanh"))
            elif on_cpu and isinstance(child, nn.Linear | Conv1D) and _is_plain(child):
                weight = child.weight.T if type(child) is Conv1D else child.weight
                gelu = fuse and name == "c_fc"
                setattr(parent, name, PackedLinear(weight, child.bias, placement.dtype, gelu))


def _is_plain(layer: nn.Module) -> bool:
    """Subclasses, such as quantised layers and routers, have a forward of their own."""
    return type(layer) in (nn.Linear, Conv1D)
