"""transformers computes the tanh form of GELU in eight operations, which are fused here."""

from collections.abc import Callable

from torch import nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D


def fuse_gelu(module: nn.Module, fused: Callable[[Conv1D], nn.Module] | None) -> None:
    """Make each GELU one operation, or have `fused` fold it into GPT-2's layer before it."""
    for parent in list(module.modules()):
        product = getattr(parent, "c_fc", None)
        has_gelu = type(getattr(parent, "act", None)) is NewGELUActivation
        if fused and type(product) is Conv1D and has_gelu:
            parent.c_fc, parent.act = fused(product), nn.Identity()
        for name, child in parent.named_children():
            if type(child) is NewGELUActivation:
                setattr(parent, name, nn.GELU("tanh"))
