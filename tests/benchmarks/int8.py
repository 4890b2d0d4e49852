"""Measure how far int8 products move a model from float32, as a KL divergence per token.

python tests/benchmarks/int8.py

A default must stay under 0.002. CTranslate2 runs if it is installed. The other rows emulate the
rounding of int8 in float32, with a scale for each token and for each row of weights.
"""

import copy
import math
import tempfile
from importlib.util import find_spec

import common
import numpy as np
import torch
from scipy.linalg import hadamard
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

TEXTS, TOKENS = common.size((8, 96), tiny=(2, 16))


def rounded(rows, bits):
    scale = rows.abs().amax(-1, keepdim=True).clamp(min=1e-30) / (2 ** (bits - 1) - 1)
    return (rows / scale).round() * scale


class RotatedLinear(torch.nn.Module):
    """Spreads outliers by a Hadamard rotation in blocks, and then rounds both operands."""

    def __init__(self, layer, weight_bits):
        super().__init__()
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        size = math.gcd(weight.shape[1], 256)
        self.rotation = torch.tensor(hadamard(size)) / math.sqrt(size)
        self.weight, self.bias = rounded(self.rotated(weight), weight_bits), layer.bias

    def rotated(self, rows):
        return (rows.unflatten(-1, (-1, len(self.rotation))) @ self.rotation).flatten(-2)

    def forward(self, states):
        return torch.nn.functional.linear(rounded(self.rotated(states), 8), self.weight, self.bias)


def emulated_logits(module, ids, weight_bits):
    """The output layer stays in float32, which favours int8."""
    module = copy.deepcopy(module)
    for name, layer in list(module.base_model.named_modules()):
        if isinstance(layer, torch.nn.Linear | Conv1D):
            module.base_model.set_submodule(name, RotatedLinear(layer, weight_bits))
    return module(ids).logits


def ctranslate2_logits(name, ids):
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        logits = ctranslate2.Generator(folder, compute_type="int8").forward_batch(ids.tolist())
    return torch.tensor(np.array(logits))


@torch.no_grad()
def compare(name):
    module = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    count = TEXTS * TOKENS // common.PROMPT_TOKENS
    ids = common.speech_ids(AutoTokenizer.from_pretrained(name), count).view(TEXTS, TOKENS)
    exact = module(ids).logits.log_softmax(-1)

    def report(way, logits):
        divergence = (exact.exp() * (exact - logits.log_softmax(-1))).sum(-1).mean()
        print(f"{name}, {way}: {divergence:.4f}", flush=True)

    report("rotated", emulated_logits(module, ids, 8))
    # Without VNNI instructions, the sums of 8-bit products overflow.
    report("rotated, with 7-bit weights", emulated_logits(module, ids, 7))
    if name == "gpt2" and find_spec("ctranslate2"):
        report("CTranslate2", ctranslate2_logits(name, ids))


if __name__ == "__main__":
    common.new_parser(__doc__).parse_args()
    with common.working_folder():
        for model in ("gpt2", common.SMOLLM2):
            compare(model)
