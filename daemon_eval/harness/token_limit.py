"""Recognising the token limit that texts made elsewhere ran into."""

import re
from collections.abc import Iterable, Sequence
from statistics import median_high, mode
from typing import NamedTuple

from daemon_eval.api.tokenizer import Tokenizer

_SHORTEST_LIMIT = 16  # tokens; texts under this are stubs, however alike their lengths
_PILE, _FEWEST_IN_PILE = 0.1, 3  # a share of a system's texts, and a count
_SCATTER = 0.2  # how far another tokenizer's counts of one length lie apart
_SCATTERED, _FEWEST_SCATTERED = 0.75, 30  # a share of a system's texts, and a count
_FINISHED = re.compile(r"""[.!?…\u3002\uff01\uff1f`]["'\u201d\u2019)\]*]*\s*$""")


class TokenLimit(NamedTuple):
    """A length in tokens. It is exact if every system that hit a limit hit just this one."""

    tokens: int
    is_exact: bool


def limit_run_into(systems: Iterable[Sequence[str]], tokenizer: Tokenizer) -> TokenLimit | None:
    """Return the length at which a system's texts break off, if no system writes well past it."""
    counted = [(texts, tokenizer.count(texts)) for texts in systems]
    limits = {limit for each in counted if (limit := _limit_of(*each))}
    if not limits:
        return None
    tokens, is_exact = max(limits)
    longest = max(_longest(lengths) for _, lengths in counted)
    if longest > (1 + _SCATTER) * tokens:
        return None
    return TokenLimit(tokens, is_exact and len(limits) == 1)


def _limit_of(texts: Sequence[str], lengths: Sequence[int]) -> TokenLimit | None:
    longest = _longest(lengths)
    broken_off = [
        length
        for text, length in zip(texts, lengths, strict=True)
        if length >= max(_SHORTEST_LIMIT, (1 - 2 * _SCATTER) * longest)
        and not _FINISHED.search(text[-16:])
    ]
    if len(broken_off) < _FEWEST_IN_PILE:
        return None
    usual, middle = mode(broken_off), median_high(broken_off)
    is_pile = broken_off.count(usual) >= max(_FEWEST_IN_PILE, _PILE * len(texts))
    if is_pile and usual >= 0.97 * longest:
        return TokenLimit(usual, is_exact=True)
    scattered = sum(abs(length - middle) <= _SCATTER * middle for length in broken_off)
    if scattered >= max(_FEWEST_SCATTERED, _SCATTERED * len(texts)):
        return TokenLimit(middle, is_exact=False)
    return None


def _longest(lengths: Sequence[int]) -> int:
    """A few texts grow when they are tokenised again, so the very longest do not count."""
    return sorted(lengths)[len(lengths) * 95 // 100]
