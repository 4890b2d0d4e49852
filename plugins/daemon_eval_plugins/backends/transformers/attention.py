"""Attention in which a prompt's candidates share its keys and values.

It plugs into transformers' own model classes as an attention implementation.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from daemon_eval_plugins.backends.transformers.cache_products import with_keys, with_values

NAME = "daemon_eval"
_VARIANTS = ("sliding_window", "softcap", "s_aux", "position_bias", "alibi")
# cuDNN's attention, torch's first choice on an H100, spends 50 ms planning each new shape.
without_cudnn = sdpa_kernel(
    [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
)


class Cache(Protocol):
    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        """Keep this layer's new keys and values, and attend to all that it has so far."""


@dataclass
class _Layer:
    prompt_keys: Tensor  # [prompts, heads, prompt tokens, size]
    prompt_values: Tensor
    keys: Tensor  # [rows, heads, new tokens, size], allocated once
    values: Tensor


class SharedPromptCache:
    def __init__(self, is_token: Tensor, count: int, max_new_tokens: int) -> None:
        """`is_token` is false at the left padding of each prompt."""
        self.is_token, self.max_new_tokens = is_token, max_new_tokens
        self.padded = not bool(is_token.all())
        self.layers: dict[nn.Module, _Layer] = {}
        self.length = 0  # new tokens, the one being added included
        self._assign(torch.arange(len(is_token), device=is_token.device).repeat_interleave(count))
        # For each row and step, the row that computed what is stored there.
        self.writers = _own_rows(len(self.prompt_of_row), max_new_tokens, is_token.device)

    def select(self, rows: Tensor) -> None:
        """Copies only what a row lacks. A search's rows mostly share all but their last steps."""
        wanted, grows = self.writers[rows, : self.length], len(rows) > len(self.writers)
        lacking = wanted >= 0 if grows else wanted != self.writers[: len(rows), : self.length]
        into, steps = lacking.nonzero(as_tuple=True)

        def taken(buffer: Tensor) -> Tensor:
            kept = buffer.new_empty(len(rows), *buffer.shape[1:]) if grows else buffer[: len(rows)]
            kept[into, :, steps] = buffer[rows[into], :, steps]
            return kept

        for layer in self.layers.values():
            layer.keys, layer.values = taken(layer.keys), taken(layer.values)
        self.writers = _own_rows(len(rows), self.max_new_tokens, rows.device)
        self.writers[:, : self.length] = wanted
        self._assign(self.prompt_of_row[rows])

    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        if self.length == 0:
            return self._read_prompts(module, query, key, value, scale)
        layer, used = self.layers[module], self.length
        layer.keys[:, :, used - 1 : used] = key
        layer.values[:, :, used - 1 : used] = value
        # Query heads that share a key head become rows of one product.
        grouped = (query * scale).reshape(*key.shape[:2], -1, query.shape[-1])
        on_prompt = self._by_prompt(grouped) @ layer.prompt_keys.mT
        if self.padded:
            on_prompt.masked_fill_(~self.is_token[:, None, None], -torch.inf)
        on_own = with_keys(grouped, layer.keys, used)
        weights = torch.cat([self._by_row(on_prompt), on_own], -1).softmax(-1)
        output = with_values(weights[..., -used:], layer.values)
        output += self._by_row(self._by_prompt(weights[..., :-used]) @ layer.prompt_values)
        return output.reshape(*query.shape[:-1], -1)

    def _read_prompts(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        mask = None
        if self.padded:
            # Zeroed as well as masked, since a weight of 0 does not cancel a NaN.
            padding = ~self.is_token[:, None, :, None]
            key, value = key.masked_fill(padding, 0), value.masked_fill(padding, 0)
            mask = self.is_token[:, None, None].expand(-1, 1, key.shape[2], -1).tril()
        room = (len(self.prompt_of_row), key.shape[1], self.max_new_tokens)
        self.layers[module] = _Layer(
            key.contiguous(),
            value.contiguous(),
            key.new_empty(*room, key.shape[-1]),
            value.new_empty(*room, value.shape[-1]),
        )
        return _causal_attention(query, key, value, scale, mask)

    def _assign(self, prompt_of_row: Tensor) -> None:
        """Give each row a seat among its prompt's rows."""
        self.prompt_of_row = prompt_of_row
        is_own = nn.functional.one_hot(prompt_of_row, len(self.is_token))
        self.seat_of_row = (is_own.cumsum(0) * is_own).sum(1) - 1
        self.seats = int(self.seat_of_row.max()) + 1

    def _by_prompt(self, rows: Tensor) -> Tensor:
        """[rows, heads, group, size] to [prompts, heads, seats × group, size]."""
        seated = rows.new_zeros(len(self.is_token), rows.shape[1], self.seats, *rows.shape[2:])
        seated[self.prompt_of_row, :, self.seat_of_row] = rows
        return seated.flatten(2, 3)

    def _by_row(self, seated: Tensor) -> Tensor:
        return torch.unflatten(seated, 2, (self.seats, -1))[self.prompt_of_row, :, self.seat_of_row]


def _own_rows(rows: int, steps: int, device: torch.device) -> Tensor:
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
    shared_cache: Cache | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Without a cache this is plain causal attention, so any padding must be on the right."""
    if mask is not None or any(options.get(name) is not None for name in _VARIANTS):
        raise NotImplementedError("only full causal attention can share a prompt")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if shared_cache is None:
        output = _causal_attention(query, key, value, scale)
    else:
        output = shared_cache.attend(module, query, key, value, scale)
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, _attention)
