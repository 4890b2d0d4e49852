"""A model in memory, set up for the fastest path that gives its own answers."""

import copy
import itertools
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import psutil
import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

from daemon_eval import Model, Stepper
from daemon_eval_plugins.backends.transformers import attention, cpu_layers, cuda_layers
from daemon_eval_plugins.backends.transformers.precision import Placement, has_full_attention
from daemon_eval_plugins.backends.transformers.sentences import Sentences
from daemon_eval_plugins.backends.transformers.steppers import PlainStepper, SharedPromptStepper

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.transformers.graphs import Graphs

# Past these, more rows no longer make the matrix products faster.
_MOST_ROWS = {"cpu": 128, "cuda": 1024}
_MOST_TOKENS_PER_PASS = {"cpu": 512, "cuda": 8192}
_SHARE_OF_FREE_MEMORY = 0.6
_PROBE, _PROBE_STEPS = [[1, 2, 0, 1], [2, 1]], [2, 1]
# Rounding alone moves SmolLM2's probe by 0.005 in float16 and by 0.03 in bfloat16.
_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.1}


class Network:
    @torch.no_grad()
    def __init__(self, model: Model, placement: Placement) -> None:
        self.model, self.tokenizer, self.placement = model, model.tokenizer, placement
        self.device = placement.device
        self.module = _load(model, placement)
        # accelerate's hooks are on the model's own layers, so a mapped model keeps them all.
        if self.device.type == "cuda" and not placement.device_map:
            cuda_layers.tune(self.module)  # first, since half-precision logits would fail the probe
        is_plain = has_full_attention(model) and not placement.device_map
        self.shares_prompts = is_plain and self._try_shared_prompts()
        # Other architectures may reach into their layers' weights, which packing takes away.
        if self.device.type == "cpu" and is_plain:
            cpu_layers.tune(self.module, placement.dtype)
        self.tokens_per_pass = _MOST_TOKENS_PER_PASS.get(self.device.type, 512)
        self.free_bytes = _free_bytes(self.device)

    @cached_property
    def graphs(self) -> "Graphs | None":
        """Where a captured step gives the logits that an uncaptured one does."""
        if self.device.type != "cuda" or not self.shares_prompts:
            return None
        expected = self._probe(SharedPromptStepper(self.module, _PROBE, 1, len(_PROBE_STEPS)))
        try:
            from daemon_eval_plugins.backends.transformers.graphs import Graphs

            graphs = Graphs(self.module)
            if self._agrees(graphs.start(_PROBE, 1, len(_PROBE_STEPS)), expected):
                return graphs
        # No Triton or no C compiler for it, or a model whose control flow reads a tensor.
        except Exception:
            logging.getLogger(__name__).info("Steps are not captured.", exc_info=True)
        return None

    @cached_property
    def sentences(self) -> Sentences:
        return Sentences(self.model, self.device)

    def start(self, prompts: Sequence[Sequence[int]], count: int, steps: int) -> Stepper:
        if self.graphs is not None:
            return self.graphs.start(prompts, count, steps)
        return self.start_uncaptured(prompts, count, steps)

    def start_uncaptured(self, prompts: Sequence[Sequence[int]], count: int, steps: int) -> Stepper:
        if self.shares_prompts:
            return SharedPromptStepper(self.module, prompts, count, steps)
        return PlainStepper(self.module, prompts, count)

    def rows_that_fit(self, prompt_tokens: int, new_tokens: int, count: int) -> int:
        config = self.model.config.get_text_config()
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        width = (getattr(config, "num_key_value_heads", None) or heads) * head_size
        itemsize = self.placement.state_dtype.itemsize
        cached = 2 * config.num_hidden_layers * width * itemsize
        reading = 16 * config.hidden_size * itemsize  # a prompt token's activations
        if self.shares_prompts:
            row = cached * new_tokens + (cached + reading) * prompt_tokens / count
        else:
            row = 2 * cached * (new_tokens + prompt_tokens) + reading * prompt_tokens
        row += 12 * 4 * config.vocab_size  # the copies of the logits that sampling makes
        rows = int(_SHARE_OF_FREE_MEMORY * self.free_bytes / row)
        # Rounded to two leading bits, so that the plan doesn't follow each change in free memory.
        spare_bits = max(0, rows.bit_length() - 2)
        return max(1, min(rows >> spare_bits << spare_bits, _MOST_ROWS.get(self.device.type, 128)))

    def _try_shared_prompts(self) -> bool:
        """Switch to our attention, if the model then gives the logits that it gave before."""
        module = self.module
        original = module.config._attn_implementation
        # One at a time, since padding gives NaN in transformers' eager attention in float16.
        expected = torch.cat([self._probe(PlainStepper(module, [ids], 1)) for ids in _PROBE])
        module.set_attn_implementation(attention.NAME)
        try:
            if self._agrees(SharedPromptStepper(module, _PROBE, 1, len(_PROBE_STEPS)), expected):
                return True
        except (NotImplementedError, TypeError, RuntimeError, KeyError):
            pass
        module.set_attn_implementation(original)
        return False

    def _agrees(self, stepper: Stepper, expected: torch.Tensor) -> bool:
        error = (self._probe(stepper) - expected).norm()
        return bool(error <= _TOLERANCE[self.placement.state_dtype] * expected.norm())

    def _probe(self, stepper: Stepper) -> torch.Tensor:
        for token in _PROBE_STEPS:
            stepper.step(torch.full((len(stepper.logits),), token, device=self.device))
        return stepper.logits - stepper.logits.mean(-1, keepdim=True)


def _load(model: Model, placement: Placement) -> PreTrainedModel:
    if placement.device_map:
        return placement.device_map.load(model, placement.device, placement.state_dtype)
    module: Any
    if model.loaded is None:
        module = AutoModelForCausalLM.from_pretrained(
            model.name, dtype=placement.state_dtype, trust_remote_code=False
        )
    else:
        # New modules and new tensor objects around the caller's weights, which are never written.
        shared: dict[int, Any] = {}
        for tensor in itertools.chain(model.loaded.parameters(), model.loaded.buffers()):
            is_weight = isinstance(tensor, torch.nn.Parameter)
            view = tensor.detach().to(placement.device)
            if is_weight and view.is_floating_point():
                view = torch.nn.Parameter(view.to(placement.state_dtype), requires_grad=False)
            shared[id(tensor)] = view
        module = copy.deepcopy(model.loaded, shared)
    ready: PreTrainedModel = module.to(placement.device).eval().requires_grad_(False)
    return ready


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused)
