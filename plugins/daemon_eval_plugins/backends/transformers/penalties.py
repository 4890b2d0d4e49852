"""The rules that lower a token's logit for what came before it. They change `scores` in place.

`history` holds each row's token ids, from the prompt on, with `PADDING` on the left.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from daemon_eval import PADDING, Request, Tokenizer

# No token survives this penalty, so DRY need not follow a repeat any further back.
_LARGEST_DRY_PENALTY = 1e9


def penalize_seen(scores: Tensor, history: Tensor, written: Tensor | int, request: Request) -> None:
    """Apply the repetition, presence and frequency penalties. `written` ids follow the prompt."""
    history = _latest(history, request.penalty_window)
    ids, factor = _without_padding(history), request.repetition_penalty
    seen = scores.gather(1, ids)
    seen = torch.where(seen < 0, seen * factor, seen / factor)
    if request.presence_penalty or request.frequency_penalty:
        counted = history != PADDING
        if not request.penalize_prompt:
            counted &= torch.arange(ids.shape[1], 0, -1, device=ids.device) <= written
        counts = torch.zeros_like(scores).scatter_add_(1, ids, counted.float()).gather(1, ids)
        seen -= counts * request.frequency_penalty + (counts > 0) * request.presence_penalty
    scores.scatter_(1, ids, seen)


def forbid_repeats(scores: Tensor, history: Tensor, size: int) -> None:
    """Rule out each token that would repeat an n-gram of this size."""
    lengths = _match_lengths(history, history != PADDING, size - 1)
    _subtract_largest(scores, history, torch.where(lengths >= size - 1, torch.inf, 0))


def penalize_repeats(
    scores: Tensor, history: Tensor, request: Request, tokenizer: Tokenizer
) -> None:
    """Apply DRY, whose penalty grows with the length of the repeat that a token would extend."""
    history, allowed = _latest(history, request.dry_window), request.dry_allowed_length
    breakers = _breakers(tokenizer, tuple(request.dry_breakers), scores.shape[1], scores.device)
    may_repeat = (history != PADDING) & ~breakers[history]
    growth = math.log(request.dry_base)
    steps = math.ceil(math.log(_LARGEST_DRY_PENALTY / request.dry) / growth) if growth else 0
    excess = _match_lengths(history, may_repeat, allowed + max(steps, 0)) - allowed
    penalties = request.dry * (growth * excess.double()).exp().float()
    _subtract_largest(scores, history, torch.where(may_repeat & (excess >= 0), penalties, 0))


def _match_lengths(history: Tensor, may_match: Tensor, limit: int) -> Tensor:
    """For each place, count the tokens just before it that equal the row's last, up to `limit`."""
    limit = max(1, min(limit, history.shape[1]))
    before = torch.nn.functional.pad(history[:, :-1], (limit, 0), value=PADDING).unfold(1, limit, 1)
    ending = history.masked_fill(~may_match, PADDING - 1)[:, None, -limit:]
    places = torch.arange(1, limit + 1, dtype=torch.int16, device=history.device)
    return limit - ((before != ending) * places).amax(2).long()


def _subtract_largest(scores: Tensor, history: Tensor, penalties: Tensor) -> None:
    """Lower each token's score by the largest penalty among its places in the history."""
    ids = _without_padding(history)
    scores.scatter_reduce_(1, ids, scores.gather(1, ids) - penalties, "amin")


def _latest(history: Tensor, window: int | None) -> Tensor:
    return history[:, -window:] if window else history


def _without_padding(history: Tensor) -> Tensor:
    """Put the row's last token in place of padding, so that the ids can index the scores."""
    return torch.where(history == PADDING, history[:, -1:], history)


@lru_cache(maxsize=4)
def _breakers(
    tokenizer: Tokenizer, characters: tuple[str, ...], size: int, device: torch.device
) -> Tensor:
    """Mark the tokens that hold any of the characters."""
    pieces = tokenizer.inner.batch_decode([[at] for at in range(min(size, len(tokenizer.inner)))])
    marks = [any(each in piece for each in characters) for piece in pieces]
    return torch.tensor(marks + [False] * (size - len(marks)), device=device)
