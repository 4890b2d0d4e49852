"""Rows whose texts are too short to be ranked.

Repetition grows with length, so a text of a word or two scores perfectly on it, and an empty text
is left out of the means. Such a row keeps its figures, but may not win by them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from daemon_eval.words import words

_FEWEST_WORDS = 4  # with fewer there is no 4-gram that could repeat
_FAR_SHORTER = 4  # times
_TOLERATED_STUBS = 0.05
_TOLERATED_FAR_SHORTER = 0.5


def too_short(texts: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """From a table's texts: each such row, with a note that says why."""
    lengths: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for text in texts:
        if text["row"] != "reference":
            human = math.inf if text["reference"] is None else len(words(text["reference"]))
            lengths[text["row"]].append((len(words(text["text"])), human))
    return {
        row: f"{row} is not ranked: {reason}, which flatters its repetition and diversity."
        for row, pairs in lengths.items()
        if (reason := _reason(pairs))
    }


def _reason(pairs: Sequence[tuple[float, float]]) -> str | None:
    """Where humans are often brief too, only what the row has in excess counts against it."""
    shorter = [own for own, human in pairs if _is_far_shorter(own, human)]
    longer = [human for own, human in pairs if _is_far_shorter(human, own)]
    stubs, human_stubs = (sum(n < _FEWEST_WORDS for n in side) for side in (shorter, longer))
    of_all = f"of its {len(pairs)} texts have"
    has_references = math.isfinite(pairs[0][1])
    if stubs - human_stubs > _TOLERATED_STUBS * len(pairs):
        share = " and at most a quarter of their reference's" if has_references else ""
        return f"{stubs} {of_all} fewer than {_FEWEST_WORDS} words{share}"
    if has_references and len(shorter) - len(longer) > _TOLERATED_FAR_SHORTER * len(pairs):
        return f"{len(shorter)} {of_all} at most a quarter of their reference's words"
    return None


def _is_far_shorter(one: float, other: float) -> bool:
    return one < other and _FAR_SHORTER * one <= other
