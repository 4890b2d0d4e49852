"""Steppers extend rows of text a token at a time. `ModelRunner` picks one that suits the model."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from daemon_eval import Stepper
from daemon_eval_plugins.backends.transformers.attention import KVCache, without_cudnn
from daemon_eval_plugins.backends.transformers.batching import pad_rows
from daemon_eval_plugins.backends.transformers.kv_cache import SharedPromptCache
from daemon_eval_plugins.backends.transformers.prefill import PromptReader


@without_cudnn
def next_logits(module: PreTrainedModel, ids: Tensor, positions: Tensor, cache: KVCache) -> Tensor:
    """Run the model with one of our caches, and return the logits after each row's last token."""
    output = module(
        ids, position_ids=positions, shared_cache=cache, use_cache=False, logits_to_keep=1
    )
    logits: Tensor = output.logits[:, -1].float()
    return logits


class SharedPromptStepper(Stepper):
    """The fastest stepper, in which a prompt's rows share its cached keys and values."""

    def __init__(
        self, reader: PromptReader, prompts: Sequence[Sequence[int]], count: int, steps: int
    ) -> None:
        prefill = reader.read(prompts)
        self.module, self.cache = reader.module, SharedPromptCache(prefill, count, steps)
        self.logits = prefill.logits.repeat_interleave(count, 0)

    @torch.no_grad()
    def step(self, tokens: Tensor) -> None:
        self.logits = self._advance(tokens, self.cache.advance())

    def select(self, rows: Tensor) -> None:
        self.cache.select(rows)
        self.logits = self.logits[rows]

    def _advance(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return next_logits(self.module, tokens[:, None], positions[:, None], self.cache)


class ModelCacheStepper(Stepper):
    """A stepper that uses the model's own cache, as state-space layers need."""

    @torch.no_grad()
    def __init__(
        self, module: PreTrainedModel, prompts: Sequence[Sequence[int]], count: int, steps: int
    ) -> None:
        """Read the prompts. `steps` is unused, since this cache grows as it goes."""
        self.module = module
        self.cache: Any = None
        self.accepted = inspect.signature(module.forward).parameters
        names = ("cache", "past_key_values", "cache_params")
        self.cache_name = next((name for name in names if name in self.accepted), "cache")
        self.ids, self.is_token = pad_rows(prompts, module.device, "left")
        self._forward()
        self.select(torch.arange(len(prompts), device=module.device).repeat_interleave(count))

    @torch.no_grad()
    def step(self, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids, tokens[:, None]], 1)
        self.is_token = pad(self.is_token, (0, 1), value=True)
        self._forward()

    def select(self, rows: Tensor) -> None:
        self.ids, self.is_token = self.ids[rows], self.is_token[rows]
        self.logits = self.logits[rows]
        if self.cache is not None:
            self.cache.reorder_cache(rows)
            # MiniMax keeps these beside its layers, where `reorder_cache` misses them.
            for layer, state in enumerate(getattr(self.cache, "linear_cache", [])):
                self.cache.linear_cache[layer] = state[rows] if len(state) else state

    @without_cudnn
    def _forward(self) -> None:
        new = slice(0 if self.cache is None else -1, None)
        # A model that is only recurrent masks its input; attention masks the whole past.
        attends = hasattr(self.module.config.get_text_config(), "num_attention_heads")
        masked = slice(None) if attends else new
        offered: dict[str, Any] = {
            "attention_mask": self.is_token[:, masked].long(),
            "position_ids": _position_ids(self.is_token)[:, new],
            "logits_to_keep": 1,
            "use_cache": True,
            self.cache_name: self.cache,
        }
        inputs = {name: value for name, value in offered.items() if name in self.accepted}
        output = self.module(self.ids[:, new], **inputs)
        self.logits = output.logits[:, -1].float()
        self.cache = output[self.cache_name]


class UncachedStepper(ModelCacheStepper):
    """A stepper that reads the whole text again at each step. Its prompts must be of one length."""

    def _forward(self) -> None:
        self.logits = _uncached_logits(self.module, self.ids)


class GroupedStepper(Stepper):
    """A stepper for each length of prompt, for a model that would take padding for text."""

    def __init__(
        self,
        start: Callable[[Sequence[Sequence[int]]], Stepper],
        prompts: Sequence[Sequence[int]],
        count: int,
    ) -> None:
        lengths = sorted(set(map(len, prompts)))
        self.groups = {n: start([ids for ids in prompts if len(ids) == n]) for n in lengths}
        device = self.groups[lengths[0]].logits.device
        self.lengths = torch.tensor(list(map(len, prompts)), device=device).repeat_interleave(count)
        self._gather()

    def step(self, tokens: Tensor) -> None:
        for length, group in self.groups.items():
            group.step(tokens[self.lengths == length])
        self._gather()

    def select(self, rows: Tensor) -> None:
        for length, group in list(self.groups.items()):
            in_group = self.lengths == length
            kept = (in_group.cumsum(0) - 1)[rows[in_group[rows]]]
            if len(kept):
                group.select(kept)
            else:
                del self.groups[length]
        self.lengths = self.lengths[rows]
        self._gather()

    def _gather(self) -> None:
        groups, order = list(self.groups.values()), self.lengths.argsort(stable=True).argsort()
        self.logits = torch.cat([group.logits for group in groups])[order]
        if hasattr(groups[0], "states"):
            width = groups[-1].states.shape[1]
            states = [pad(g.states, (0, 0, width - g.states.shape[1], 0)) for g in groups]
            self.states = torch.cat(states)[order]


class StatesStepper(Stepper):
    """A wrapper that also keeps the last layer's states."""

    def __init__(
        self,
        module: PreTrainedModel,
        inner: Stepper,
        prompts: Sequence[Sequence[int]],
        count: int,
    ) -> None:
        """Wrap a new stepper, which must call the model and not replay a CUDA graph."""
        self.body: nn.Module = getattr(module.base_model, "decoder", module.base_model)
        self.device, self.inner, self.logits = module.device, inner, inner.logits
        # The prompts are read again, since a stepper may skip what it has read before.
        with self._recording_states():
            _uncached_logits(module, pad_rows(prompts, module.device, "right")[0])
        own = [states[: len(ids)] for states, ids in zip(self.states, prompts, strict=True)]
        padded = pad_sequence(own, batch_first=True, padding_side="left")
        self.states = padded.repeat_interleave(count, 0)

    def step(self, tokens: Tensor) -> None:
        with self._recording_states():
            self.inner.step(tokens)
        self.logits, self.states = self.inner.logits, self.states[:, -1:]

    def select(self, rows: Tensor) -> None:
        self.inner.select(rows)
        self.logits, self.states = self.inner.logits, self.states[rows]

    @contextmanager
    def _recording_states(self) -> Iterator[None]:
        def keep(module: nn.Module, inputs: object, output: Sequence[Tensor]) -> None:
            # Under a device map, the last layer may be on another device.
            self.states = output[0].to(self.device).float()

        with self.body.register_forward_hook(keep):
            yield


@torch.no_grad()
@without_cudnn
def _uncached_logits(module: PreTrainedModel, ids: Tensor) -> Tensor:
    logits: Tensor = module(ids, use_cache=False, logits_to_keep=1).logits[:, -1].float()
    return logits


def _position_ids(is_token: Tensor) -> Tensor:
    return (is_token.cumsum(1) - 1).clamp(min=0)
