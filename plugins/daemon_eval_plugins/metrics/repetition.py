"""Repetition, diversity and length, counted in words or in the run's tokens."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge

from daemon_eval import Context, Register, Text, TextMetric, hookimpl, words
from daemon_eval_plugins.metrics.counting import Repeats
from daemon_eval_plugins.metrics.loops import words_and_loops

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BATCHES_KEPT = 512  # each metric meets the same batches in turn
_DIVERSITY_GRAMS = (2, 3, 4)


@dataclass(kw_only=True)
class _Counted(TextMetric):
    unit: Literal["word", "whitespace", "token"] = "word"
    words_in = staticmethod(words)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"tokenizer": context.tokenizer_model.name} if self.unit == "token" else {}

    def split(self, strings: Sequence[str], context: Context) -> Sequence[Sequence[Hashable]]:
        if self.unit == "token":
            return context.tokenizer.encode(strings)
        return list(map(self.words_in if self.unit == "word" else str.split, strings))


@dataclass(kw_only=True)
class Length(_Counted):
    """The number of words in the whole text."""

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        return list(map(len, self.split([t.uncut or t.continuation for t in texts], context)))


@dataclass(kw_only=True)
class _Repetition(_Counted):
    percent = True
    needs_words = True
    words_in = staticmethod(words_and_loops)

    @property
    def longest_gram(self) -> int:
        return _DIVERSITY_GRAMS[-1]

    @abstractmethod
    def shares(self, repeats: Repeats) -> "NDArray[Any]": ...

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        def count(strings: Sequence[str]) -> Repeats:
            return Repeats(self.split(strings, context), self.longest_gram)

        tokenizer = context.tokenizer_model if self.unit == "token" else None
        counted = context.shared(
            (Repeats, self.unit, tokenizer, self.longest_gram),
            lambda: lru_cache(_BATCHES_KEPT)(count),
        )
        repeats = counted(tuple([text.continuation for text in texts]))
        values: list[float | None] = self.shares(repeats).tolist()
        # An empty text has no value, or saying nothing would count as never repeating.
        for index in (repeats.lengths == 0).nonzero()[0]:
            values[index] = None
        return values


@dataclass(kw_only=True)
class SeqRep(_Repetition):
    """The share of n-grams that repeat an earlier one."""

    n: Annotated[int, Ge(1)]
    good_end = "lower"

    @property
    def longest_gram(self) -> int:
        return max(self.n, super().longest_gram)

    def shares(self, repeats: Repeats) -> "NDArray[Any]":
        return repeats.repeated_grams(self.n)


@dataclass(kw_only=True)
class TokRep(_Repetition):
    """The share of words that also occur among the `window` words before them."""

    window: Annotated[int, Ge(1)]
    good_end = "lower"

    def shares(self, repeats: Repeats) -> "NDArray[Any]":
        return repeats.repeated_within(self.window)


@dataclass(kw_only=True)
class Diversity(_Repetition):
    """The product of 1 − seq-rep-n over n = 2, 3, 4."""

    axis = "x"

    def shares(self, repeats: Repeats) -> "NDArray[Any]":
        product: Any = math.prod(1 - repeats.repeated_grams(n) for n in _DIVERSITY_GRAMS)
        shares: NDArray[Any] = product
        return shares


@hookimpl
def register_metrics(register: Register) -> None:
    register("seq-rep-{n}", SeqRep)
    register("tok-rep-{window}", TokRep)
    register("diversity", Diversity)
    register("length", Length)
