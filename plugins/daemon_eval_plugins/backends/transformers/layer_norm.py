"""One Triton kernel does a residual sum and the layer norm after it, twice in a GPT-2 layer."""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.overrides import TorchFunctionMode
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


class FusedLayerNorm(TorchFunctionMode):
    """A mode that swaps the kernel in while a step is captured, and leaves the model as it is.

    Each sum is put off until the very next use of torch, to see whether that is its layer norm.
    """

    # This holds the two terms of a sum that is put off, and the tensor for its result.
    pending: tuple[Tensor, Tensor, Tensor] | None = None

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        pending, self.pending, kwargs = self.pending, None, kwargs or {}
        if pending is not None:
            left, right, total = pending
            if function is torch.nn.functional.layer_norm and args[0] is total:
                return _add_and_normalise(left, right, *args, **kwargs)
            torch.add(left, right, out=total)
        if function is Tensor.add and not kwargs and _are_alike(*args):
            self.pending = (args[0], args[1], torch.empty_like(args[0]))
            return self.pending[2]
        return function(*args, **kwargs)


def _are_alike(*terms: Any) -> bool:
    dense = all(isinstance(term, Tensor) and term.is_contiguous() for term in terms)
    return dense and len({(term.shape, term.dtype) for term in terms}) == 1


def _add_and_normalise(
    left: Tensor,
    right: Tensor,
    total: Tensor,
    shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    if weight is None or bias is None or len(shape) != 1:
        return torch.layer_norm(torch.add(left, right, out=total), shape, weight, bias, eps)
    output, (size,), overlap = torch.empty_like(total), shape, _can_overlap(total.device)
    _kernel[(total.numel() // size,)](
        *(left, right, total, weight, bias, output, eps),
        *(size, triton.next_power_of_2(size), overlap),
        launch_pdl=overlap,
    )
    return output


def _can_overlap(device: torch.device) -> bool:
    """Tell whether a kernel can start while the one before it ends, as it can from Hopper on."""
    return torch.cuda.get_device_capability(device) >= (9, 0)


@triton.jit  # type: ignore[untyped-decorator]
def _kernel(  # type: ignore[no-untyped-def]
    left, right, total, weight, bias, output, eps,
    SIZE: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    entries = tl.arange(0, BLOCK)
    is_entry, in_row = entries < SIZE, tl.program_id(0) * SIZE + entries
    if OVERLAP:
        gdc_wait()  # This must come before any read or write.
        gdc_launch_dependents()
    gain, shift = tl.load(weight + entries, is_entry), tl.load(bias + entries, is_entry)
    summed = tl.load(left + in_row, is_entry, 0.0) + tl.load(right + in_row, is_entry, 0.0)
    tl.store(total + in_row, summed, is_entry)
    row = summed.to(tl.float32)
    centred = tl.where(is_entry, row - tl.sum(row) / SIZE, 0.0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / SIZE + eps)
    tl.store(output + in_row, scaled * gain + shift, is_entry)
