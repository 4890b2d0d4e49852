"""This Triton kernel does one step of shared-prompt attention.

The kernel reads the cache's sizes and addresses from a tensor. So one CUDA graph serves every
step of every batch, and keeps no cache alive.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from daemon_eval_plugins.backends.transformers.attention import AttentionOptions
from daemon_eval_plugins.backends.transformers.kv_cache import SharedPromptCache

_SIZES = 4  # The table has this many sizes before its addresses.
_TOKEN_BLOCK, _STAGES = 16, 4  # With one warp, these were the fastest of those tried on an H100.


def address_table(cache: SharedPromptCache) -> Tensor:
    """Return the sizes and addresses that the kernel reads. They hold until the next `select`."""
    table = [cache.length, len(cache.prompt_of_row), cache.is_token.shape[1], cache.room]
    for layer in cache.layers.values():
        buffers = (layer.prompt.keys, layer.prompt.values, layer.keys, layer.values)
        table += [buffer.data_ptr() for buffer in buffers]
    return torch.tensor(table, device=cache.is_token.device)


class CacheView:
    """A stand-in for whichever cache was last loaded, at addresses that never change."""

    def __init__(self, like: SharedPromptCache, rows: int) -> None:
        # It has no rows until a cache is loaded.
        self.table = torch.zeros_like(address_table(like))
        self.inputs = self.table.new_zeros(3, rows)
        self.tokens, self.positions, self.prompt_of_row = self.inputs
        self.addresses = dict(zip(like.layers, self.table[_SIZES:].view(-1, 4), strict=True))

    def load(
        self, cache: SharedPromptCache, table: Tensor, tokens: Tensor, positions: Tensor
    ) -> None:
        self.table.copy_(table)[0].fill_(cache.length)
        self.inputs[:, : len(tokens)] = torch.stack([tokens, positions, cache.prompt_of_row])

    def attend(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, how: AttentionOptions
    ) -> Tensor:
        if key.shape != value.shape or any(x.stride(3) != 1 for x in (query, key, value)):
            raise NotImplementedError("the kernel takes dense keys and values of one size")
        if how.sinks is not None:
            raise NotImplementedError("the kernel has no attention sinks")
        rows, heads, _, size = key.shape
        group, size_block = query.shape[1] // heads, _block(size)
        output = query.new_empty(query.shape)
        _attend[(rows * heads,)](
            *(query, key, value, output, how.scale),
            *(self.table, self.addresses[module], self.positions, self.prompt_of_row),
            *(*query.stride()[:2], *key.stride()[:2], *value.stride()[:2]),
            *(heads, group, size, _block(group), size_block, _TOKEN_BLOCK),
            *(how.window or 0, float(how.softcap or 0)),
            num_warps=max(1, size_block // 128),
            num_stages=_STAGES,
        )
        return output


def _block(size: int) -> int:
    """Round a tile's side up to a power of two, and to the least that tensor cores take."""
    return max(16, 1 << (size - 1).bit_length())


@triton.jit  # type: ignore[untyped-decorator]
def _attend(  # type: ignore[no-untyped-def]
    query, key, value, output, scale,
    table, addresses, positions, prompt_of_row,
    query_row, query_head, key_row, key_head, value_row, value_head,
    HEADS: tl.constexpr, GROUP: tl.constexpr, SIZE: tl.constexpr,
    GROUP_BLOCK: tl.constexpr, SIZE_BLOCK: tl.constexpr, TOKEN_BLOCK: tl.constexpr,
    WINDOW: tl.constexpr, SOFTCAP: tl.constexpr,
):  # fmt: skip
    """Attend with one key head of one row, for all the query heads that share it."""
    program = tl.program_id(0)
    row, head = program // HEADS, program % HEADS
    length, rows = tl.load(table), tl.load(table + 1)
    prompt_room, own_room = tl.load(table + 2), tl.load(table + 3)
    position, prompt = tl.load(positions + row), tl.load(prompt_of_row + row)
    prompt_length = position - (length - 1)
    oldest = 0
    if WINDOW > 0:
        prompt_room = tl.minimum(prompt_room, WINDOW)
        oldest = tl.maximum(position - WINDOW + 1, 0).to(tl.int32)
    # These offsets let a token's position index either buffer, and they skip the left padding.
    in_prompt = ((prompt * HEADS + head + 1) * prompt_room - prompt_length) * SIZE
    in_own = (program * own_room - prompt_length) * SIZE
    prompt_keys = _pointer(addresses, key) + in_prompt
    prompt_values = _pointer(addresses + 1, key) + in_prompt
    own_keys = _pointer(addresses + 2, key) + in_own
    own_values = _pointer(addresses + 3, key) + in_own

    members, entries = tl.arange(0, GROUP_BLOCK)[:, None], tl.arange(0, SIZE_BLOCK)[None, :]
    is_entry = entries < SIZE
    is_query = (members < GROUP) & is_entry
    query += row * query_row + (head * GROUP + members) * query_head + entries
    queries = tl.load(query, is_query, 0.0)
    new_key = tl.load(key + row * key_row + head * key_head + entries, is_entry, 0.0)
    new_value = tl.load(value + row * value_row + head * value_head + entries, is_entry, 0.0)

    # The softmax is computed online, starting from the new token.
    top = _capped(tl.sum(queries.to(tl.float32) * new_key.to(tl.float32), 1) * scale, SOFTCAP)
    total = tl.full([GROUP_BLOCK], 1.0, tl.float32)
    mixed = tl.zeros([GROUP_BLOCK, SIZE_BLOCK], tl.float32) + new_value.to(tl.float32)
    # A graph's spare rows have no place in the cache.
    past = tl.where(row < rows, position, 0).to(tl.int32)
    for first in range(oldest, past, TOKEN_BLOCK):
        tokens = first + tl.arange(0, TOKEN_BLOCK)
        is_prompt, is_past = tokens[:, None] < prompt_length, (tokens[:, None] < past) & is_entry
        offsets = tokens[:, None] * SIZE + entries
        keys = tl.load(tl.where(is_prompt, prompt_keys, own_keys) + offsets, is_past, 0.0)
        values = tl.load(tl.where(is_prompt, prompt_values, own_values) + offsets, is_past, 0.0)
        scores = _capped(tl.dot(queries, tl.trans(keys), input_precision="ieee") * scale, SOFTCAP)
        scores = tl.where(tokens[None, :] < past, scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * decay + tl.sum(weights, 1)
        mixed *= decay[:, None]
        mixed = tl.dot(weights.to(values.dtype), values, mixed, input_precision="ieee")
        top = new_top

    output += (program * GROUP + members) * SIZE + entries
    tl.store(output, mixed / total[:, None], is_query)
    is_kept = entries < tl.where(row < rows, SIZE, 0)
    tl.store(own_keys + position * SIZE + entries, new_key, is_kept)
    tl.store(own_values + position * SIZE + entries, new_value, is_kept)


@triton.jit  # type: ignore[untyped-decorator]
def _capped(scores, SOFTCAP: tl.constexpr):  # type: ignore[no-untyped-def]
    if SOFTCAP > 0:
        scores = SOFTCAP * (2 * tl.sigmoid(2 * scores / SOFTCAP) - 1)  # This is a tanh.
    return scores


@triton.jit
def _pointer(address, like):  # type: ignore[no-untyped-def]
    return tl.multiple_of(tl.load(address).to(like.dtype), 16)
