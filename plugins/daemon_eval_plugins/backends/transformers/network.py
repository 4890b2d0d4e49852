"""A model in memory, set up for the fastest path that gives its own answers."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import psutil
import torch
from transformers import PreTrainedModel

from daemon_eval import Model, Stepper, UserError
from daemon_eval_plugins.backends.transformers import attention, cpu_layers, cuda_layers, loading
from daemon_eval_plugins.backends.transformers.groups import GroupedStepper
from daemon_eval_plugins.backends.transformers.precision import (
    Placement,
    can_be_packed,
    has_full_attention,
)
from daemon_eval_plugins.backends.transformers.probe import Probe
from daemon_eval_plugins.backends.transformers.sentences import Sentences
from daemon_eval_plugins.backends.transformers.states import StatesStepper
from daemon_eval_plugins.backends.transformers.steppers import (
    PlainStepper,
    SharedPromptStepper,
    UncachedStepper,
)

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.transformers.graphs import Graphs

# Past these, more rows no longer make the matrix products faster.
_MOST_ROWS = {"cpu": 128, "cuda": 1024}
_MOST_TOKENS_PER_PASS = {"cpu": 512, "cuda": 8192}
_SHARE_OF_FREE_MEMORY = 0.6
_MOST_ROUNDING = 0.5  # in nats a token

_Path = tuple[type[SharedPromptStepper | PlainStepper], bool]  # and whether prompts are padded
_SHARED: _Path = (SharedPromptStepper, True)
_CACHED: tuple[_Path, ...] = ((PlainStepper, True), (PlainStepper, False))
_UNCACHED: _Path = (UncachedStepper, False)


class Network:
    @torch.no_grad()
    def __init__(self, model: Model, placement: Placement) -> None:
        self.model, self.tokenizer, self.placement = model, model.tokenizer, placement
        self.device = placement.device
        self.module = _load(model, placement)
        # accelerate's hooks are on the model's own layers, so a mapped model keeps them all.
        if self.device.type == "cuda" and not placement.device_map:
            cuda_layers.tune(self.module)  # first, since half-precision logits would fail the probe
        self.probe = Probe(model, self.module, placement.state_dtype)
        may_share = has_full_attention(model) and not placement.device_map
        self.shares_prompts = may_share and self._try_shared_prompts()
        self.path = _SHARED if self.shares_prompts else self._plain_path()
        if self.device.type == "cpu" and can_be_packed(model) and not placement.device_map:
            cpu_layers.tune(self.module, placement.dtype)
        self.tokens_per_pass = _MOST_TOKENS_PER_PASS.get(self.device.type, 512)
        self.free_bytes = _free_bytes(self.device)

    @cached_property
    def graphs(self) -> "Graphs | None":
        """Where a captured step gives the logits of a pass with no cache."""
        if self.device.type != "cuda" or not self.shares_prompts:
            return None
        try:
            from daemon_eval_plugins.backends.transformers.graphs import Graphs

            graphs = Graphs(self.module)
            if self.probe.passes(graphs.start):
                return graphs
        except Exception:  # such as no Triton
            logging.getLogger(__name__).info("Steps are not captured.", exc_info=True)
        return None

    @cached_property
    def sentences(self) -> Sentences:
        return Sentences(self.model, self.device)

    def start(
        self, prompts: Sequence[Sequence[int]], count: int, steps: int, states: bool = False
    ) -> Stepper:
        if not states and self.graphs is not None:
            return self.graphs.start(prompts, count, steps)
        return self._start(self.path, prompts, count, steps, states)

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

    def _start(
        self,
        path: _Path,
        prompts: Sequence[Sequence[int]],
        count: int,
        steps: int,
        states: bool = False,
    ) -> Stepper:
        kind, pads = path

        def start(some: Sequence[Sequence[int]]) -> Stepper:
            bare = partial(kind, self.module, some, count, steps)
            return StatesStepper(self.module, bare, some, count) if states else bare()

        return start(prompts) if pads else GroupedStepper(start, prompts, count)

    def _try_shared_prompts(self) -> bool:
        """Switch to our attention, if the model then gives the logits that it gave before."""
        original = self.module.config._attn_implementation
        self.module.set_attn_implementation(attention.NAME)
        if self.probe.passes(partial(self._start, _SHARED)):
            return True
        self.module.set_attn_implementation(original)
        return False

    def _plain_path(self) -> _Path:
        """The fastest that gives the logits of a pass with no cache."""
        errors = {}
        for path in _CACHED:
            errors[path] = self.probe.error(partial(self._start, path))
            if errors[path] <= self.probe.tolerance:
                return path
        # With no cache, what is left is rounding, which may send a token to another expert.
        rounding = self.probe.error(partial(self._start, _UNCACHED))
        if rounding >= _MOST_ROUNDING:
            raise UserError(
                f"{self.model.name} gives a text other probabilities in another batch, even with "
                "no cache. Try --backend transformers:dtype=float32."
            )
        for path, error in errors.items():
            if error < min(2 * rounding, _MOST_ROUNDING):
                return path
        logging.getLogger(__name__).warning(
            "%s has no cache that gives its own probabilities, so each step reads the whole text "
            "again. That is exact, but slow.",
            self.model.name,
        )
        return _UNCACHED


def _load(model: Model, placement: Placement) -> PreTrainedModel:
    device, dtype = placement.device, placement.state_dtype
    if placement.device_map:
        return placement.device_map.load(model, device, dtype)
    is_loaded = model.loaded is not None
    module: Any = loading.borrow(model, device, dtype) if is_loaded else loading.read(model, dtype)
    ready: PreTrainedModel = module.to(device).eval().requires_grad_(False)
    return ready


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused)
