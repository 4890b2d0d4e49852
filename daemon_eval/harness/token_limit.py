"""Texts that were made elsewhere may have run into a token limit, which their lengths show."""

import re
from collections.abc import Iterable, Sequence
from statistics import median_high, mode
from typing import NamedTuple

from daemon_eval.api.tokenizer import Tokenizer

# Texts of fewer tokens than this are stubs, however alike their lengths.
_MIN_LIMIT = 16
# A limit is exact if this share of a system's texts, and this many, break off at one length.
_EXACT_SHARE, _EXACT_COUNT = 0.1, 3
# A limit that was counted in another model's tokens gives lengths within this share of it.
_TOLERANCE = 0.2
# Such a limit is accepted if this share of a system's texts, and this many, break off near it.
_NEAR_SHARE, _NEAR_COUNT = 0.75, 30
_SENTENCE_END = re.compile(r"""[.!?…\u3002\uff01\uff1f`]["'\u201d\u2019)\]*]*\s*$""")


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
    if longest > (1 + _TOLERANCE) * tokens:
        return None
    return TokenLimit(tokens, is_exact and len(limits) == 1)


def _limit_of(texts: Sequence[str], lengths: Sequence[int]) -> TokenLimit | None:
    longest = _longest(lengths)
    broken_off = [
        length
        for text, length in zip(texts, lengths, strict=True)
        if length >= max(_MIN_LIMIT, (1 - 2 * _TOLERANCE) * longest)
        and not _SENTENCE_END.search(text[-16:])
    ]
    if len(broken_off) < _EXACT_COUNT:
        return None
    usual, middle = mode(broken_off), median_high(broken_off)
    is_peak = broken_off.count(usual) >= max(_EXACT_COUNT, _EXACT_SHARE * len(texts))
    if is_peak and usual >= 0.97 * longest:
        return TokenLimit(usual, is_exact=True)
    near = sum(abs(length - middle) <= _TOLERANCE * middle for length in broken_off)
    if near >= max(_NEAR_COUNT, _NEAR_SHARE * len(texts)):
        return TokenLimit(middle, is_exact=False)
    return None


def _longest(lengths: Sequence[int]) -> int:
    """Return the 95th percentile, since a few texts grow when they are tokenised again."""
    return sorted(lengths)[len(lengths) * 95 // 100]
