"""Recognising the token limit that texts made elsewhere ran into."""

import re
from collections.abc import Iterable, Sequence
from statistics import median_high, mode

from daemon_eval.api.tokenizer import Tokenizer

_SHORTEST_LIMIT = 16  # tokens; texts under this are stubs, however alike their lengths
_PILE, _FEWEST_IN_PILE = 0.1, 3  # a share of a system's texts, and a count
_OTHER_TOKENS, _MOST = 0.2, 0.75  # how far another tokenizer's counts scatter; a share of texts
_FINISHED = re.compile(r"""[.!?…\u3002\uff01\uff1f`]["'\u201d\u2019)\]*]*\s*$""")


def limit_run_into(systems: Iterable[Sequence[str]], tokenizer: Tokenizer) -> int | None:
    """Return the length at which a system's texts break off, if no system writes past it."""
    counted = [(texts, tokenizer.count(texts)) for texts in systems if texts]
    # A few texts grow when they are tokenised again, so the very longest do not count.
    longest = max((sorted(own)[len(own) * 95 // 100] for _, own in counted), default=0)
    limits = []
    for texts, lengths in counted:
        broken_off = [
            length
            for text, length in zip(texts, lengths, strict=True)
            if length >= (1 - 2 * _OTHER_TOKENS) * longest and not _FINISHED.search(text[-16:])
        ]
        if len(broken_off) < _FEWEST_IN_PILE:
            continue
        usual, middle = mode(broken_off), median_high(broken_off)
        scattered = sum(abs(length - middle) <= _OTHER_TOKENS * middle for length in broken_off)
        in_pile = broken_off.count(usual) >= max(_FEWEST_IN_PILE, _PILE * len(texts))
        if in_pile and usual >= 0.97 * longest:
            limits.append(usual)
        elif scattered >= _MOST * len(texts) and longest <= (1 + _OTHER_TOKENS) * middle:
            limits.append(middle)
    return max((limit for limit in limits if limit >= _SHORTEST_LIMIT), default=None)
