"""These layers are faster on CUDA. They keep their weights, so any architecture can use them."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from daemon_eval_plugins.backends.transformers.gelu import fuse_gelu

_ALIGNMENT = 8
# Each spells out nn.RMSNorm in eight operations. Others, such as Gemma's, differ from it.
_RMS_NORMS = {"LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm"}


class Float32Head(nn.Module):
    """An output layer with half-precision operands and a float32 result."""

    def __init__(self, head: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = head.weight, head.bias
        # An odd vocabulary, such as GPT-2's, would keep the product from the fast kernels.
        spare = -len(head.weight) % _ALIGNMENT
        weight = head.weight.detach()
        self.aligned = nn.functional.pad(weight, (0, 0, 0, spare)) if spare else weight

    def forward(self, states: Tensor) -> Tensor:
        logits = torch.mm(states.flatten(0, -2), self.aligned.T, out_dtype=torch.float32)
        logits = logits[:, : len(self.weight)].view(*states.shape[:-1], -1)
        return logits if self.bias is None else logits.add_(self.bias)


class LinearGelu(nn.Module):
    """GPT-2's linear layer, with the tanh form of GELU applied inside the product."""

    def __init__(self, layer: Conv1D) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, states: Tensor) -> Tensor:
        flat = torch._addmm_activation(self.bias, states.flatten(0, -2), self.weight, use_gelu=True)
        return flat.view(*states.shape[:-1], -1)


def _rms_norm(layer: Any) -> nn.Module:
    norm = nn.RMSNorm(layer.weight.shape, layer.variance_epsilon)
    norm.weight = layer.weight
    return norm


def optimise(module: PreTrainedModel) -> None:
    """Swap layers for faster ones that compute the same function."""
    head = module.get_output_embeddings()
    if type(head) is nn.Linear and head.weight.dtype != torch.float32:
        module.set_output_embeddings(Float32Head(head))
    for name, layer in list(module.named_modules()):
        if type(layer) is Conv1D:  # cuBLAS is faster with the layout of nn.Linear.
            layer.weight = nn.Parameter(layer.weight.T.contiguous().T, requires_grad=False)
        elif type(layer).__name__ in _RMS_NORMS:
            module.set_submodule(name, _rms_norm(layer))
    # The operator is private, so any release of torch may lack it.
    fuse_gelu(module, LinearGelu if hasattr(torch, "_addmm_activation") else None)
