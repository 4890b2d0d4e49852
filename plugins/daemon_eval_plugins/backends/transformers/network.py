"""A model in memory, set up for the fastest path that gives its own answers."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import psutil
import torch
from transformers import AutoModelForCausalLM, DynamicCache, DynamicLayer, PreTrainedModel

from daemon_eval import Model, Stepper
from daemon_eval_plugins.backends.transformers import attention
from daemon_eval_plugins.backends.transformers.precision import Placement, tune
from daemon_eval_plugins.backends.transformers.steppers import PlainStepper, SharedPromptStepper

# Past these, more rows no longer make the matrix products faster.
_MOST_ROWS = {"cpu": 128, "cuda": 1024}
_MOST_TOKENS_PER_PASS = {"cpu": 512, "cuda": 8192}
_SHARE_OF_FREE_MEMORY = 0.6
_PROBE = [[1, 2, 0, 1], [2, 1]]


class Network:
    @torch.no_grad()
    def __init__(self, model: Model, placement: Placement) -> None:
        self.model, self.tokenizer, self.placement = model, model.tokenizer, placement
        self.device = placement.device
        self.module = _load(model, placement)
        self.shares_prompts = self._try_shared_prompts()
        # Some architectures reach into their layers' weights, so only known-plain ones are tuned.
        if self.shares_prompts:
            tune(self.module, placement)
        self.tokens_per_pass = _MOST_TOKENS_PER_PASS.get(self.device.type, 512)
        self.free_bytes = _free_bytes(self.device)

    def start(self, prompts: Sequence[Sequence[int]], count: int, steps: int) -> Stepper:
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
        layers = DynamicCache(config=module.config).layers
        if not module.is_backend_compatible() or any(type(x) is not DynamicLayer for x in layers):
            return False
        original = module.config._attn_implementation
        expected = self._probe(PlainStepper(module, _PROBE, 1))
        module.set_attn_implementation(attention.NAME)
        try:
            got = self._probe(SharedPromptStepper(module, _PROBE, 1, 1))
            tolerance = 1e-3 if self.placement.state_dtype == torch.float32 else 0.05
            if (got - expected).norm() <= tolerance * expected.norm():
                return True
        except (NotImplementedError, TypeError, RuntimeError, KeyError):
            pass
        module.set_attn_implementation(original)
        return False

    def _probe(self, stepper: Stepper) -> torch.Tensor:
        stepper.step(torch.tensor([2, 1], device=self.device))
        return stepper.logits - stepper.logits.mean(-1, keepdim=True)


def _load(model: Model, placement: Placement) -> PreTrainedModel:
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
