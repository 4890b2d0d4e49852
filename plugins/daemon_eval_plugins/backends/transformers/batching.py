"""Sequences of similar length are batched together, so that little work goes on padding."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def pad_rows(
    rows: Sequence[Sequence[int]], device: torch.device, side: str
) -> tuple[Tensor, Tensor]:
    """Return the token ids as a matrix, and a mask that is true at the real tokens."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side=side).to(device)
    # Each row is padded with one of its own tokens: a pad token's embedding may be anything.
    return torch.where(ids >= 0, ids, ids.amax(1, keepdim=True)), ids >= 0


def longest_first(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield batches of indices that hold one sequence, or at most `max_tokens` once padded."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        size = max(1, max_tokens // lengths[order[0]])
        yield order[:size]
        order = order[size:]


def shortest_first(lengths: Sequence[int], max_size: int, max_padding: int) -> list[list[int]]:
    """Return batches of at most `max_size` indices, with at most `max_padding` pad tokens each."""
    batches: list[list[int]] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        size = len(batches[-1]) if batches else max_size
        if size == max_size or size * lengths[index] - tokens > max_padding:
            batches.append([])
            tokens = 0
        batches[-1].append(index)
        tokens += lengths[index]
    return batches
