"""Repetition and diversity, counted in words or in the run's tokens."""

import math
import re
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge

from daemon_eval import Context, Register, Text, TextMetric, hookimpl

# Thai, Lao, Myanmar, Khmer, kana and Han, which are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"


def words(text: str) -> list[str]:
    """Split at whitespace. In text mostly written without it, such a character is a word."""
    spaced = text.split()
    if text.isascii() or len(re.findall(f"[{_UNSPACED}]", text)) <= len(spaced):
        return spaced
    return re.findall(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+", text)


def repeated_share(units: Sequence[Hashable], n: int) -> float:
    total = len(units) - n + 1
    if total <= 0:
        return 0.0
    return 1 - len(set(zip(*(units[i:] for i in range(n)), strict=False))) / total


@dataclass(kw_only=True)
class _Counted(TextMetric):
    unit: Literal["word", "whitespace", "token"] = "word"
    percent = True

    @abstractmethod
    def count(self, units: Sequence[Hashable]) -> float: ...

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        strings = [text.continuation for text in texts]
        splitter = words if self.unit == "word" else str.split
        split = (
            context.tokenizer.encode(strings) if self.unit == "token" else map(splitter, strings)
        )
        # An empty text has no value, or saying nothing would count as never repeating.
        return [self.count(units) if units else None for units in split]

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"tokenizer": context.tokenizer_model.name} if self.unit == "token" else {}


@dataclass(kw_only=True)
class SeqRep(_Counted):
    """The share of n-grams that repeat an earlier one."""

    n: Annotated[int, Ge(1)]
    good_end = "lower"

    def count(self, units: Sequence[Hashable]) -> float:
        return repeated_share(units, self.n)


@dataclass(kw_only=True)
class TokRep(_Counted):
    """The share of words that also occur among the `window` words before them."""

    window: Annotated[int, Ge(1)]
    good_end = "lower"

    def count(self, units: Sequence[Hashable]) -> float:
        last_seen: dict[Hashable, int] = {}
        repeats = 0
        for position, unit in enumerate(units):
            repeats += unit in last_seen and position - last_seen[unit] <= self.window
            last_seen[unit] = position
        return repeats / len(units)


@dataclass(kw_only=True)
class Diversity(_Counted):
    """The product of 1 − seq-rep-n over n = 2, 3, 4."""

    def count(self, units: Sequence[Hashable]) -> float:
        return math.prod(1 - repeated_share(units, n) for n in (2, 3, 4))


@hookimpl
def register_metrics(register: Register) -> None:
    register("seq-rep-{n}", SeqRep)
    register("tok-rep-{window}", TokRep)
    register("diversity", Diversity)
