"""Prompts are read end to end, with no padding, and the prefix that they share is read once."""

import random
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import torch
from cachetools import RRCache
from torch import Tensor, nn
from transformers import PreTrainedModel

from daemon_eval_plugins.backends.transformers.attention import (
    AttentionOptions,
    attention_bias,
    causal_attention,
    without_cudnn,
)
from daemon_eval_plugins.backends.transformers.batching import pad_rows


@dataclass(frozen=True)
class PromptLayer:
    """One layer's keys and values, as [prompts, heads, tokens, size] with zeros on the left."""

    keys: Tensor
    values: Tensor
    window: int | None

    def part(self, prompts: Tensor | slice = slice(None)) -> PromptLayer:
        """Return these prompts, with only the tokens that a later one can see."""
        index = (prompts, slice(None), slice(-(self.window or 0), None))
        # A view would keep the whole buffer alive.
        keys, values = (x[index] for x in (self.keys, self.values))
        if keys.shape != self.keys.shape:
            keys, values = (x.clone(memory_format=torch.contiguous_format) for x in (keys, values))
        return replace(self, keys=keys, values=values)


@dataclass(frozen=True)
class Prefill:
    """What the model made of some prompts. Steppers share it, so none may change it.

    Attributes:
        is_token: A mask of shape [prompts, tokens], which is false at the padding on the left.
        layers: The keys and values, by attention layer.
        logits: The logits after each prompt.
    """

    is_token: Tensor
    layers: dict[nn.Module, PromptLayer]
    logits: Tensor

    @property
    def nbytes(self) -> int:
        kept = (each.keys.nbytes + each.values.nbytes for each in self.layers.values())
        return self.logits.nbytes + sum(kept)


def long_rope_start(module: nn.Module) -> int | None:
    """Return the length past which LongRoPE, as in Phi-3, switches to its long factors."""
    for layer in module.modules():
        if getattr(layer, "rope_type", None) == "longrope":
            config: Any = layer.config
            return int(config.rope_parameters["original_max_position_embeddings"])
    return None


class PromptReader:
    """Reads batches of prompts, and remembers them, since every row of a table has the same ones.

    Args:
        module: The model, with our attention.
        dtype: The precision of the keys and values.
        tokens_per_pass: The most tokens to read at once, unless one prompt has more.
        most_bytes: The memory for remembered batches.
    """

    def __init__(
        self, module: PreTrainedModel, dtype: torch.dtype, tokens_per_pass: int, most_bytes: int = 0
    ) -> None:
        self.module, self.dtype, self.tokens_per_pass = module, dtype, tokens_per_pass
        self.shares_prefix = long_rope_start(module) is None
        # Batches recur in a cycle, so dropping the oldest would always drop the next one wanted.
        self.remembered = RRCache[Hashable, Prefill](
            most_bytes, random.Random(0).choice, lambda prefill: prefill.nbytes
        )

    def read(self, prompts: Sequence[Sequence[int]]) -> Prefill:
        # Only whole batches are remembered, so that the rounding never depends on what came before.
        key = tuple(map(tuple, prompts))
        prefill = self.remembered.get(key) or self._read(prompts)
        if prefill.nbytes <= self.remembered.maxsize:
            self.remembered[key] = prefill
        return prefill

    @torch.no_grad()
    @without_cudnn
    def _read(self, prompts: Sequence[Sequence[int]]) -> Prefill:
        ids, is_token = pad_rows(prompts, self.module.device, "left")
        positions, shared = is_token.cumsum(1) - 1, self._prefix_length(prompts)
        layers: dict[nn.Module, PromptLayer] = {}

        def read(rows: slice, is_new: Tensor, is_seen: Tensor) -> Tensor:
            is_new = is_new[rows]
            output = self.module(
                ids[rows][is_new][None],
                position_ids=positions[rows][is_new][None],
                shared_cache=_Pass(layers, self.dtype, rows, is_new, is_seen),
                use_cache=False,
                logits_to_keep=is_new.sum(1).cumsum(0) - 1,
            )
            logits: Tensor = output.logits[0].float()
            return logits

        in_prefix = is_token & (positions < shared)
        if shared:
            read(slice(1), in_prefix, in_prefix)
            for layer in layers.values():
                for buffer in (layer.keys.transpose(1, 2), layer.values.transpose(1, 2)):
                    buffer[in_prefix] = buffer[0, in_prefix[0]].repeat(len(prompts), 1, 1)
        passes = self._passes([len(each) - shared for each in prompts])
        logits = torch.cat([read(rows, is_token & ~in_prefix, is_token) for rows in passes])
        for module, layer in layers.items():
            layers[module] = layer.part()
        return Prefill(is_token, layers, logits)

    def _prefix_length(self, prompts: Sequence[Sequence[int]]) -> int:
        if len(prompts) == 1 or not self.shares_prefix:
            return 0
        # Each prompt reads its own last token, for the logits after it.
        columns = zip(*(ids[:-1] for ids in prompts), strict=False)
        return sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, columns))

    def _passes(self, lengths: Sequence[int]) -> Iterator[slice]:
        """Yield the prompts of each pass. A small pass stays in the processor's cache."""
        first = 0
        for last in range(1, len(lengths)):
            # Attention lays the tokens out in rows, so it pays for the longest prompt of each pass.
            if (last + 1 - first) * max(lengths[first : last + 1]) > self.tokens_per_pass:
                yield slice(first, last)
                first = last
        yield slice(first, None)


class _Pass:
    """The `KVCache` of one pass over the new tokens of some prompts, which lie end to end.

    Args:
        layers: The keys and values of the whole batch, which this adds to.
        dtype: Their precision.
        rows: The prompts that are read.
        is_new: For those prompts, the places of the new tokens. They all end in the same column.
        is_seen: For the whole batch, the places of those tokens and of the earlier ones.
    """

    def __init__(
        self,
        layers: dict[nn.Module, PromptLayer],
        dtype: torch.dtype,
        rows: slice,
        is_new: Tensor,
        is_seen: Tensor,
    ) -> None:
        self.layers, self.dtype, self.rows, self.shape = layers, dtype, rows, is_seen.shape
        used = is_new.any(0).nonzero()[:, 0]
        first, end = int(used[0]), int(used[-1]) + 1
        self.new = slice(first, end)
        self.seen = slice(end - int(is_seen[rows].sum(1).max()), end)
        self.is_new, self.is_seen = is_new[:, self.new], is_seen[rows, self.seen]
        # These indices lay the tokens out in rows, and end to end again.
        self.in_rows = (self.is_new.flatten().cumsum(0) - 1).clamp(min=0)
        self.end_to_end = self.is_new.flatten().nonzero()[:, 0]
        self.is_square = len(self.end_to_end) == self.is_seen.numel()
        self.biases: dict[int | None, Tensor] = {}

    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, how: AttentionOptions
    ) -> Tensor:
        if module not in self.layers:
            self.layers[module] = PromptLayer(self._zeros(key), self._zeros(value), how.window)
        layer = self.layers[module]
        keys, values = layer.keys[self.rows], layer.values[self.rows]
        for buffer, new in ((keys[:, :, self.new], key), (values[:, :, self.new], value)):
            torch.where(self.is_new[:, None, :, None], self._in_rows(new), buffer, out=buffer)
        if not self.is_square and how.window not in self.biases:
            queries = self.is_new.shape[1]
            self.biases[how.window] = attention_bias(self.is_seen, queries, how.window, keys)
        keys, values = keys[:, :, self.seen], values[:, :, self.seen]
        output = causal_attention(
            self._in_rows(query), keys, values, how, self.biases.get(how.window)
        )
        tokens = output.transpose(1, 2).flatten(0, 1).index_select(0, self.end_to_end)
        return tokens.transpose(0, 1)[None]

    def _in_rows(self, states: Tensor) -> Tensor:
        """Lay out [1, heads, tokens, size] as [prompts, heads, tokens, size]."""
        tokens = states[0].transpose(0, 1).to(self.dtype).index_select(0, self.in_rows)
        return tokens.view(*self.is_new.shape, *tokens.shape[1:]).transpose(1, 2)

    def _zeros(self, like: Tensor) -> Tensor:
        prompts, tokens = self.shape
        return like.new_zeros(prompts, like.shape[1], tokens, like.shape[3], dtype=self.dtype)
