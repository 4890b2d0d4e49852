"""Ways to step a model: with shared prompts, with the cache that it makes itself, or with none."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from daemon_eval import Stepper
from daemon_eval_plugins.backends.transformers.attention import (
    Cache,
    SharedPromptCache,
    without_cudnn,
)


def padded(rows: Sequence[Sequence[int]], device: torch.device, side: str) -> tuple[Tensor, Tensor]:
    """Token ids as a matrix, and which of its entries are tokens."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side=side).to(device)
    # Each row is padded with one of its own tokens: a pad token's embedding may be anything.
    return torch.where(ids >= 0, ids, ids.amax(1, keepdim=True)), ids >= 0


def _positions(is_token: Tensor) -> Tensor:
    return (is_token.cumsum(1) - 1).clamp(min=0)


@without_cudnn
def next_logits(module: PreTrainedModel, ids: Tensor, positions: Tensor, cache: Cache) -> Tensor:
    output = module(
        ids, position_ids=positions, shared_cache=cache, use_cache=False, logits_to_keep=1
    )
    logits: Tensor = output.logits[:, -1].float()
    return logits


class SharedPromptStepper(Stepper):
    @torch.no_grad()
    def __init__(
        self, module: PreTrainedModel, prompts: Sequence[Sequence[int]], count: int, steps: int
    ) -> None:
        ids, is_token = padded(prompts, module.device, "left")
        self.module, self.cache = module, SharedPromptCache(is_token, count, steps)
        logits = next_logits(module, ids, _positions(is_token), self.cache)
        self.logits, self.prompt_lengths = logits.repeat_interleave(count, 0), is_token.sum(1)

    @torch.no_grad()
    def step(self, tokens: Tensor) -> None:
        if self.cache.length == self.cache.max_new_tokens:
            raise IndexError(f"the request left room for {self.cache.length} steps only")
        positions = self.prompt_lengths[self.cache.prompt_of_row] + self.cache.length
        self.cache.length += 1
        self.logits = self._advance(tokens, positions)

    def select(self, rows: Tensor) -> None:
        self.cache.select(rows)
        self.logits = self.logits[rows]

    def _advance(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return next_logits(self.module, tokens[:, None], positions[:, None], self.cache)


class PlainStepper(Stepper):
    """For any architecture, such as one with sliding windows or state-space layers."""

    @torch.no_grad()
    def __init__(
        self, module: PreTrainedModel, prompts: Sequence[Sequence[int]], count: int, steps: int
    ) -> None:
        """Its cache grows as it goes, so it has no use for `steps`."""
        self.module = module
        self.cache: Any = None
        self.accepted = inspect.signature(module.forward).parameters
        names = ("cache", "past_key_values", "cache_params")
        self.cache_name = next((name for name in names if name in self.accepted), "cache")
        self.ids, self.is_token = padded(prompts, module.device, "left")
        self._forward()
        self.select(torch.arange(len(prompts), device=module.device).repeat_interleave(count))

    @torch.no_grad()
    def step(self, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids, tokens[:, None]], 1)
        self.is_token = torch.nn.functional.pad(self.is_token, (0, 1), value=True)
        self._forward()

    def select(self, rows: Tensor) -> None:
        self.ids, self.is_token, self.logits = (
            self.ids[rows],
            self.is_token[rows],
            self.logits[rows],
        )
        if self.cache is not None:
            self.cache.reorder_cache(rows)
            # MiniMax keeps these beside its layers, where `reorder_cache` misses them.
            for at, state in enumerate(getattr(self.cache, "linear_cache", [])):
                self.cache.linear_cache[at] = state[rows] if len(state) else state

    @without_cudnn
    def _forward(self) -> None:
        new = slice(0 if self.cache is None else -1, None)
        # A model that is only recurrent masks its input; attention masks the whole past.
        masked = slice(None) if hasattr(self.module.config, "num_attention_heads") else new
        offered: dict[str, Any] = {
            "attention_mask": self.is_token[:, masked].long(),
            "position_ids": _positions(self.is_token)[:, new],
            "logits_to_keep": 1,
            "use_cache": True,
            self.cache_name: self.cache,
        }
        inputs = {name: value for name, value in offered.items() if name in self.accepted}
        output = self.module(self.ids[:, new], **inputs)
        self.logits = output.logits[:, -1].float()
        self.cache = output[self.cache_name]


class UncachedStepper(PlainStepper):
    """Each step reads the whole text again. The prompts must be of one length."""

    @without_cudnn
    def _forward(self) -> None:
        self.logits = self.module(self.ids, use_cache=False, logits_to_keep=1).logits[:, -1].float()
