"""The runner loads a model, and picks the fastest way to step it that keeps its logits."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil
import torch
from transformers import PreTrainedModel

from daemon_eval import Model, Stepper, UserError
from daemon_eval_plugins.backends.transformers import attention, cpu_layers, cuda_layers, loading
from daemon_eval_plugins.backends.transformers.allocator import keep_freed_memory
from daemon_eval_plugins.backends.transformers.precision import (
    Placement,
    attention_windows,
    can_be_packed,
)
from daemon_eval_plugins.backends.transformers.prefill import PromptReader, long_rope_start
from daemon_eval_plugins.backends.transformers.probe import StepperFactory, StepperProbe
from daemon_eval_plugins.backends.transformers.steppers import (
    GroupedStepper,
    ModelCacheStepper,
    SharedPromptStepper,
    StatesStepper,
    UncachedStepper,
)

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.transformers.cuda_graphs import CudaGraphs

# Past these, more rows no longer make the matrix products faster.
_MAX_ROWS = {"cpu": 128, "cuda": 1024}
_MAX_TOKENS_PER_PASS = {"cpu": 512, "cuda": 8192}
_SHARE_OF_FREE_MEMORY, _SHARE_FOR_PROMPTS = 0.6, 0.15
_STEPS_PER_PASS = 32  # This many nearly empty steps take about as long as one full pass.
_PASSES_OF_PADDING = 16
_MAX_ROUNDING_ERROR = 0.5  # This is in nats per token.


class _Strategy(NamedTuple):
    start: StepperFactory
    mixes_lengths: bool = True


class ModelRunner:
    """A model in memory, with its layers optimised and its stepper chosen."""

    @torch.no_grad()
    def __init__(self, model: Model, placement: Placement) -> None:
        self.model, self.tokenizer, self.placement = model, model.tokenizer, placement
        self.device = placement.device
        self.tokens_per_pass = _MAX_TOKENS_PER_PASS.get(self.device.type, 512)
        self.module = _load(model, placement)
        # accelerate's hooks are on the model's own layers, so a mapped model keeps them all.
        if self.device.type == "cuda" and not placement.device_map:
            # This comes first, since half-precision logits would fail the probe.
            cuda_layers.optimise(self.module)
        self.probe = StepperProbe(model, self.module, placement.state_dtype)
        self.reader = PromptReader(self.module, placement.state_dtype, self.tokens_per_pass)
        self.long_rope_start = long_rope_start(self.module)
        self.shares_prompts = not placement.device_map and self._try_shared_prompts()
        fallback = None if self.shares_prompts else self._fallback_strategy()
        is_packed = self.device.type == "cpu" and can_be_packed(model) and not placement.device_map
        if is_packed:
            cpu_layers.optimise(self.module, placement.dtype)
        self.free_bytes = _free_bytes(self.device)
        if self.device.type == "cpu":
            keep_freed_memory()
            # The caller may go on changing the weights that an unpacked model shares.
            room = _SHARE_FOR_PROMPTS * self.free_bytes * (is_packed or model.loaded is None)
            self.reader = PromptReader(
                self.module, placement.cache_dtype, self.tokens_per_pass, int(room)
            )
        self.strategy = fallback or _Strategy(partial(SharedPromptStepper, self.reader))

    @cached_property
    def graphs(self) -> CudaGraphs | None:
        """Return the CUDA graphs, or None unless a captured step gives the right logits."""
        if self.device.type != "cuda" or not self.shares_prompts:
            return None
        try:
            from daemon_eval_plugins.backends.transformers.cuda_graphs import CudaGraphs

            graphs = CudaGraphs(self.reader)
            if self.probe.passes(graphs.start):
                return graphs
        except Exception:  # Triton may be missing, or the model may not suit a capture.
            logging.getLogger(__name__).info("Steps are not captured.", exc_info=True)
        return None

    def start(
        self, prompts: Sequence[Sequence[int]], count: int, steps: int, states: bool = False
    ) -> Stepper:
        strategy = self.strategy
        if not states and self.graphs is not None:
            strategy = _Strategy(self.graphs.start)
        if max(map(len, prompts)) + steps > (self.long_rope_start or math.inf):
            strategy = strategy._replace(mixes_lengths=False)
        return self._start(strategy, prompts, count, steps, states)

    def rows_that_fit(self, prompt_tokens: int, new_tokens: int, count: int) -> int:
        """Estimate how many rows fit in the free memory, at `count` rows for each prompt."""
        config = self.model.config.get_text_config()
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        width = (getattr(config, "num_key_value_heads", None) or heads) * head_size
        itemsize = self.placement.state_dtype.itemsize
        # These are the bytes for one token's keys and values, and for its activations in a prompt.
        kv = 2 * config.num_hidden_layers * width * itemsize
        prefill = 16 * config.hidden_size * itemsize
        if self.shares_prompts:
            row_bytes = kv * new_tokens + (kv + prefill) * prompt_tokens / count
        else:
            row_bytes = 2 * kv * (new_tokens + prompt_tokens) + prefill * prompt_tokens
        row_bytes += 12 * 4 * config.vocab_size  # Sampling makes several copies of the logits.
        rows = int(_SHARE_OF_FREE_MEMORY * self.free_bytes / row_bytes)
        # Only two leading bits are kept, so that the size ignores small changes in free memory.
        spare_bits = max(0, rows.bit_length() - 2)
        return max(1, min(rows >> spare_bits << spare_bits, _MAX_ROWS.get(self.device.type, 128)))

    def most_padding(self, new_tokens: int) -> int:
        """Return the pad tokens that cost a batch about as much as the steps of a further one."""
        if self.shares_prompts:  # Only attention sees them.
            return _PASSES_OF_PADDING * self.tokens_per_pass
        return new_tokens * self.tokens_per_pass // _STEPS_PER_PASS

    def _start(
        self,
        strategy: _Strategy,
        prompts: Sequence[Sequence[int]],
        count: int,
        steps: int,
        states: bool = False,
    ) -> Stepper:
        def start(group: Sequence[Sequence[int]]) -> Stepper:
            inner = strategy.start(group, count, steps)
            return StatesStepper(self.module, inner, group, count) if states else inner

        return start(prompts) if strategy.mixes_lengths else GroupedStepper(start, prompts, count)

    def _try_shared_prompts(self) -> bool:
        """Switch to our attention, if the model then gives the logits that it gave before."""
        if not (windows := attention_windows(self.model)):
            return False
        original = self.module.config._attn_implementation
        self.module.set_attn_implementation(attention.NAME)
        seen: set[int | None] = set()

        def start(prompts: Sequence[Sequence[int]], count: int, steps: int) -> Stepper:
            stepper = SharedPromptStepper(self.reader, prompts, count, steps)
            seen.update(layer.prompt.window for layer in stepper.cache.layers.values())
            return stepper

        # Some models apply a window only through their mask. The probe is too short to notice.
        if self.probe.passes(start) and seen == windows:
            return True
        self.module.set_attn_implementation(original)
        return False

    def _fallback_strategy(self) -> _Strategy:
        """Return the fastest other strategy that gives the logits of a pass with no cache."""
        errors, cached = {}, partial(ModelCacheStepper, self.module)
        uncached = _Strategy(partial(UncachedStepper, self.module), mixes_lengths=False)
        for strategy in (_Strategy(cached), _Strategy(cached, mixes_lengths=False)):
            errors[strategy] = self.probe.error(partial(self._start, strategy))
            if errors[strategy] <= self.probe.tolerance:
                return strategy
        # With no cache, what is left is rounding, which may send a token to another expert.
        rounding = self.probe.error(partial(self._start, uncached))
        if rounding >= _MAX_ROUNDING_ERROR:
            raise UserError(
                f"{self.model.name} gives a text other probabilities in another batch, even with "
                "no cache. Try --backend transformers:dtype=float32."
            )
        for strategy, error in errors.items():
            if error < min(2 * rounding, _MAX_ROUNDING_ERROR):
                return strategy
        logging.getLogger(__name__).warning(
            "%s has no cache that gives its own probabilities, so each step reads the whole text "
            "again. That is exact, but slow.",
            self.model.name,
        )
        return uncached


def _load(model: Model, placement: Placement) -> PreTrainedModel:
    device, dtype = placement.device, placement.state_dtype
    if placement.device_map:
        return placement.device_map.load(model, device, dtype)
    if model.loaded is None:
        module: Any = loading.load_checkpoint(model, dtype)
    else:
        module = loading.share_weights(model, device, dtype)
    # transformers' default attention leaves out the soft cap.
    if getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
        module.set_attn_implementation("eager")
    ready: PreTrainedModel = module.to(device).eval().requires_grad_(False)
    return ready


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused)
