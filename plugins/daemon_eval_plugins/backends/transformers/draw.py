"""A random draw depends only on the row's stream and on the step, never on the batch."""

import math

import torch
from torch import Tensor


def draw(probabilities: Tensor, streams: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    """Draw a token for each row, with its log-probability. The rows need not be normalised.

    An exponential race picks a block of the vocabulary, and another a token in it. That takes
    2√V random numbers, not V, and unlike an inverse CDF it is rarely swayed by rounding.
    """
    rows, vocabulary = probabilities.shape
    size = math.isqrt(vocabulary - 1) + 1
    whole = vocabulary // size * size
    full_blocks = probabilities[:, :whole].unflatten(1, (-1, size)).sum(2)
    blocks = torch.cat([full_blocks, probabilities[:, whole:].sum(1, keepdim=True)], 1)
    times = _exponentials(streams, step, size + blocks.shape[1])
    first = size * (blocks / times[:, size:]).argmax(1, keepdim=True)
    members = first + torch.arange(size, device=first.device)
    inside = probabilities.gather(1, members.clamp(max=vocabulary - 1)) * (members < vocabulary)
    winner = (inside / times[:, :size]).argmax(1, keepdim=True)
    logprobs = (inside.gather(1, winner).view(rows) / blocks.sum(1)).log()
    return (first + winner).view(rows).clamp_(max=vocabulary - 1), logprobs


def _exponentials(streams: Tensor, step: Tensor, count: int) -> Tensor:
    """Draw exponential variates by SplitMix64, in torch's wrapping signed arithmetic."""
    positions = step * count + torch.arange(1, count + 1, device=streams.device)
    state = streams[:, None] + positions * _signed(0x9E3779B97F4A7C15)
    state = (state ^ _unsigned_shift(state, 30)) * _signed(0xBF58476D1CE4E5B9)
    state = (state ^ _unsigned_shift(state, 27)) * _signed(0x94D049BB133111EB)
    uniform = (_unsigned_shift(state, 12).double() + 0.5) / 2**52
    return uniform.log_().neg_().float()


def _unsigned_shift(state: Tensor, bits: int) -> Tensor:
    return (state >> bits) & ((1 << (64 - bits)) - 1)


def _signed(constant: int) -> int:
    return constant - 2**64
