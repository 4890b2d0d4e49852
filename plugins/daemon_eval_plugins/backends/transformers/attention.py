"""In this attention, a prompt's candidates share its keys and values.

It plugs into transformers' own model classes as an attention implementation.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from daemon_eval_plugins.backends.transformers.cache_matmul import attention_scores, weighted_values

NAME = "daemon_eval"
_UNSUPPORTED_OPTIONS = ("sliding_window", "softcap", "s_aux", "position_bias", "alibi")
# cuDNN's attention, torch's first choice on an H100, spends 50 ms planning each new shape.
without_cudnn = sdpa_kernel(
    [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
)


class KVCache(Protocol):
    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        """Keep this layer's new keys and values, and attend to all that it has so far."""


@dataclass
class _LayerCache:
    prompt_keys: Tensor  # The shape is [prompts, heads, prompt tokens, size].
    prompt_values: Tensor
    keys: Tensor  # The shape is [rows, heads, new tokens, size], and it is allocated once.
    values: Tensor


class SharedPromptCache:
    """A KV cache that holds each prompt once, and the generated tokens of each row."""

    def __init__(self, is_token: Tensor, count: int, max_new_tokens: int) -> None:
        """Make `count` rows for each prompt. `is_token` is false at the prompts' left padding."""
        self.is_token, self.max_new_tokens = is_token, max_new_tokens
        self.padded = not bool(is_token.all())
        self.layers: dict[nn.Module, _LayerCache] = {}
        self.length = 0  # This counts the new tokens, including the one being added.
        self._assign(torch.arange(len(is_token), device=is_token.device).repeat_interleave(count))
        # For each row and step, this names the row that computed what is stored there.
        self.writers = _row_indices(len(self.prompt_of_row), max_new_tokens, is_token.device)

    def select(self, rows: Tensor) -> None:
        """Keep these rows, copying only what differs, since a search's rows share most steps."""
        wanted, grows = self.writers[rows, : self.length], len(rows) > len(self.writers)
        missing = wanted >= 0 if grows else wanted != self.writers[: len(rows), : self.length]
        into, steps = missing.nonzero(as_tuple=True)

        def reordered(buffer: Tensor) -> Tensor:
            kept = buffer.new_empty(len(rows), *buffer.shape[1:]) if grows else buffer[: len(rows)]
            kept[into, :, steps] = buffer[rows[into], :, steps]
            return kept

        for layer in self.layers.values():
            layer.keys, layer.values = reordered(layer.keys), reordered(layer.values)
        self.writers = _row_indices(len(rows), self.max_new_tokens, rows.device)
        self.writers[:, : self.length] = wanted
        self._assign(self.prompt_of_row[rows])

    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        if self.length == 0:
            return self._prefill(module, query, key, value, scale)
        layer, used = self.layers[module], self.length
        layer.keys[:, :, used - 1 : used] = key
        layer.values[:, :, used - 1 : used] = value
        # Query heads that share a key head become rows of one product.
        grouped = (query * scale).reshape(*key.shape[:2], -1, query.shape[-1])
        on_prompt = self._by_prompt(grouped) @ layer.prompt_keys.mT
        if self.padded:
            on_prompt.masked_fill_(~self.is_token[:, None, None], -torch.inf)
        on_generated = attention_scores(grouped, layer.keys, used)
        weights = torch.cat([self._by_row(on_prompt), on_generated], -1).softmax(-1)
        output = weighted_values(weights[..., -used:], layer.values)
        output += self._by_row(self._by_prompt(weights[..., :-used]) @ layer.prompt_values)
        return output.reshape(*query.shape[:-1], -1)

    def _prefill(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        mask = None
        if self.padded:
            # Padding is zeroed as well as masked, since a weight of 0 does not cancel a NaN.
            padding = ~self.is_token[:, None, :, None]
            key, value = key.masked_fill(padding, 0), value.masked_fill(padding, 0)
            mask = self.is_token[:, None, None].expand(-1, 1, key.shape[2], -1).tril()
        shape = (len(self.prompt_of_row), key.shape[1], self.max_new_tokens)
        self.layers[module] = _LayerCache(
            key.contiguous(),
            value.contiguous(),
            key.new_empty(*shape, key.shape[-1]),
            value.new_empty(*shape, value.shape[-1]),
        )
        return _causal_attention(query, key, value, scale, mask)

    def _assign(self, prompt_of_row: Tensor) -> None:
        """Number each row among the rows of its prompt."""
        self.prompt_of_row = prompt_of_row
        in_prompt = nn.functional.one_hot(prompt_of_row, len(self.is_token))
        self.slot_of_row = (in_prompt.cumsum(0) * in_prompt).sum(1) - 1
        self.slots = int(self.slot_of_row.max()) + 1

    def _by_prompt(self, rows: Tensor) -> Tensor:
        """Reshape [rows, heads, group, size] to [prompts, heads, slots × group, size]."""
        slotted = rows.new_zeros(len(self.is_token), rows.shape[1], self.slots, *rows.shape[2:])
        slotted[self.prompt_of_row, :, self.slot_of_row] = rows
        return slotted.flatten(2, 3)

    def _by_row(self, slotted: Tensor) -> Tensor:
        """Undo `_by_prompt`."""
        return torch.unflatten(slotted, 2, (self.slots, -1))[
            self.prompt_of_row, :, self.slot_of_row
        ]


def _row_indices(rows: int, steps: int, device: torch.device) -> Tensor:
    return torch.arange(rows, device=device)[:, None].repeat(1, steps)


def _causal_attention(
    query: Tensor, key: Tensor, value: Tensor, scale: float, mask: Tensor | None = None
) -> Tensor:
    grouped = query.shape[1] != key.shape[1]
    return scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=grouped
    )


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float | None = None,
    shared_cache: KVCache | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Attend through the cache. Without one, any padding must be on the right."""
    if mask is not None or any(options.get(name) is not None for name in _UNSUPPORTED_OPTIONS):
        raise NotImplementedError("only full causal attention can share a prompt")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if shared_cache is None:
        output = _causal_attention(query, key, value, scale)
    else:
        output = shared_cache.attend(module, query, key, value, scale)
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, _attention)
