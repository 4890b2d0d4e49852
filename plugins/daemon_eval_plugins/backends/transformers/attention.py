"""Our attention plugs into transformers' own model classes, and reads a cache that we pass in."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

NAME = "daemon_eval"
_SHORT_TEXT = 512
_UNSUPPORTED_OPTIONS = ("position_bias", "alibi")
# cuDNN's attention, torch's first choice on an H100, spends 50 ms planning each new shape.
without_cudnn = sdpa_kernel(
    [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
)


@dataclass(frozen=True)
class AttentionOptions:
    """How one layer attends.

    Attributes:
        scale: The factor on each product of a query and a key.
        window: How many tokens a query sees, its own among them, if that is limited.
        softcap: The bound to which a tanh squeezes the scores, as in Gemma 2.
        sinks: For each head, the score of a key that has no value, as in gpt-oss.
    """

    scale: float
    window: int | None = None
    softcap: float | None = None
    sinks: Tensor | None = None

    def weights(self, scores: Tensor, bias: Tensor) -> Tensor:
        """Turn scores of shape [rows, heads, queries, keys] into weights. This overwrites them."""
        if self.softcap:
            scores.div_(self.softcap).tanh_().mul_(self.softcap)
        scores += bias
        if self.sinks is None:
            return scores.softmax(-1)
        sinks = self.sinks.to(scores.dtype)[:, None, None].expand(*scores.shape[:-1], 1)
        return torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]


class KVCache(Protocol):
    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, how: AttentionOptions
    ) -> Tensor:
        """Keep this layer's new keys and values, and attend to all that it has so far."""


def attention_bias(is_token: Tensor, queries: int, window: int | None, like: Tensor) -> Tensor:
    """Return 0 where the last `queries` places see a key, and elsewhere −inf.

    `is_token` has the shape [rows, keys], and the result [rows, 1, queries, keys].
    """
    places = torch.arange(is_token.shape[1], device=is_token.device)
    ages = places[-queries:, None] - places
    # Padding sees itself, since a query with no key would give NaN.
    sees = (is_token[:, None, None] & (ages > 0) & (ages < (window or len(places)))) | (ages == 0)
    return like.new_zeros(sees.shape).masked_fill_(~sees, -torch.inf)


def causal_attention(
    query: Tensor, key: Tensor, value: Tensor, how: AttentionOptions, bias: Tensor | None = None
) -> Tensor:
    """Attend to whole texts. With no `attention_bias`, there is a query for each key."""
    length, group = key.shape[2], query.shape[1] // key.shape[1]
    # A CPU's fused kernel gains nothing from bfloat16, and pays off only on long texts.
    is_short = query.is_cpu and query.dtype == torch.bfloat16 and length <= _SHORT_TEXT
    is_fused = not (is_short or how.softcap) and how.sinks is None
    if bias is None and not (is_fused and length <= (how.window or length)):
        bias = attention_bias(key.new_ones(1, length, dtype=torch.bool), length, how.window, query)
    if is_fused:
        return scaled_dot_product_attention(
            query, key, value, bias, is_causal=bias is None, scale=how.scale, enable_gqa=group > 1
        )
    assert bias is not None
    # Query heads that share a key head become rows of one product.
    grouped = (query * how.scale).reshape(*key.shape[:2], -1, key.shape[3]).contiguous()
    scores = grouped @ key.contiguous().mT
    weights = how.weights(scores.view(*query.shape[:3], -1), bias).reshape_as(scores)
    return (weights @ value.contiguous()).view(*query.shape[:3], -1)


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
        raise NotImplementedError("only causal attention with no bias can share a prompt")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    how = AttentionOptions(scale, *map(options.get, ("sliding_window", "softcap", "s_aux")))
    if shared_cache is None:
        output = causal_attention(query, key, value, how)
    else:
        output = shared_cache.attend(module, query, key, value, how)
    return output.transpose(1, 2).to(query.dtype).contiguous(), None


AttentionInterface.register(NAME, _attention)
