"""These metrics tell whether a reply still answers its question."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from daemon_eval import (
    Context,
    Register,
    SelfContained,
    Text,
    TextMetric,
    UserError,
    excerpt,
    hookimpl,
    words,
)
from daemon_eval_plugins.metrics.answer_matching import answer_words, holds_answer

_SEPARATOR = " || "  # It stands between acceptable answers.
_LONG_ANSWER = 20  # A reply is unlikely to repeat more words than this exactly.


@dataclass
class Accuracy(SelfContained, TextMetric):
    """The share of replies that hold the right answer, ignoring case and punctuation.

    Attributes:
        match: Whether a right reply `contains` the answer, or is an `exact` match for it.
        pattern: A regular expression that extracts the answer from a reply, as the first group
            of its first match. A reply that it does not match is wrong.
    """

    match: Literal["contains", "exact"] = "contains"
    pattern: str | None = None
    role = "accuracy"
    direction = "higher"
    checks_answers = True
    needs_reference = True
    percent = True

    def __post_init__(self) -> None:
        if self.pattern == "":
            raise UserError("The pattern of accuracy is empty. Give one, or leave the option out.")
        try:
            re.compile(self.pattern or "")
        except (re.error, OverflowError) as error:
            raise UserError(
                f"The pattern {excerpt(self.pattern or '')} of accuracy is not a regular "
                f"expression: {error}. Put a pattern in quotes, as in accuracy:pattern='(\\d+)'."
            ) from error

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        answers = [_acceptable(text.uncut_reference or text.reference or "") for text in texts]
        if 2 * sum(len(words(each[0])) > _LONG_ANSWER for each in answers if each) > len(texts):
            warnings.warn(
                f"accuracy looks for the whole answer in a reply, and many answers here are over "
                f"{_LONG_ANSWER} words. Give questions with short answers, as --answers FILE.",
                stacklevel=1,
            )
        replies = (self._extracted(text.continuation.strip()) for text in texts)
        exact = self.match == "exact"
        return [
            float(any(holds_answer(reply, one, exact=exact) for one in each)) if each else None
            for reply, each in zip(replies, answers, strict=True)
        ]

    def _extracted(self, reply: str) -> str:
        if self.pattern is None:
            return reply
        if not (found := re.search(self.pattern, reply)):
            return ""
        return next(filter(None, found.groups() or [found[0]]), "")


def _acceptable(reference: str) -> list[str]:
    return [answer for answer in reference.split(_SEPARATOR) if answer.strip()]


class RougeL(SelfContained, TextMetric):
    """ROUGE-L: how many words a reply shares with the human answer, in order, as an F1 score."""

    role = "accuracy"
    direction = "higher"
    needs_reference = True
    percent = True

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        pairs = ((answer_words(t.continuation), answer_words(t.reference or "")) for t in texts)
        return [
            2 * _lcs_length(reply, human) / (len(reply) + len(human)) if human else None
            for reply, human in pairs
        ]


def _lcs_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the longest common subsequence, by the bit-parallel method."""
    places: dict[str, int] = defaultdict(int)
    for place, word in enumerate(first):
        places[word] |= 1 << place
    # The bits are a row of the usual table, with a 0 wherever its value steps up.
    row = ones = (1 << len(first)) - 1
    for word in second:
        matched = row & places[word]
        row = ((row + matched) | (row - matched)) & ones
    return len(first) - row.bit_count()


@hookimpl(trylast=True)
def register_metrics(register: Register) -> None:
    register("accuracy", Accuracy)
    register("rouge-l", RougeL)
