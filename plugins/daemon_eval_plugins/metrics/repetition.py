"""Repetition, diversity and length are counted in words, or in the run's tokens."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from annotated_types import Ge

from daemon_eval import Context, Register, Text, TextMetric, hookimpl, words
from daemon_eval_plugins.metrics.loops import words_and_loops
from daemon_eval_plugins.metrics.repeat_counts import RepeatCounts

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CACHED_BATCHES = 512  # Each metric meets the same batches in turn.
_DIVERSITY_GRAMS = (2, 3, 4)


@dataclass(kw_only=True)
class _UnitMetric(TextMetric):
    unit: Literal["word", "whitespace", "token"] = "word"
    split_words = staticmethod(words)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"tokenizer": context.tokenizer_model.name} if self.unit == "token" else {}

    def split(self, strings: Sequence[str], context: Context) -> Sequence[Sequence[Hashable]]:
        if self.unit == "token":
            return context.tokenizer.encode(strings)
        return list(map(self.split_words if self.unit == "word" else str.split, strings))


@dataclass(kw_only=True)
class Length(_UnitMetric):
    """The number of words in the whole text.

    Attributes:
        unit: What is counted: words, the pieces between whitespace, or the run's tokens.
    """

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        return list(map(len, self.split([t.uncut or t.continuation for t in texts], context)))


@dataclass(kw_only=True)
class _RepetitionMetric(_UnitMetric):
    percent = True
    needs_words = True
    split_words = staticmethod(words_and_loops)

    @property
    def max_n(self) -> int:
        return _DIVERSITY_GRAMS[-1]

    @abstractmethod
    def shares(self, repeats: RepeatCounts) -> NDArray[Any]: ...

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        def count(strings: Sequence[str]) -> RepeatCounts:
            return RepeatCounts(self.split(strings, context), self.max_n)

        tokenizer = context.tokenizer_model if self.unit == "token" else None
        cached_count = context.shared(
            (RepeatCounts, self.unit, tokenizer, self.max_n),
            lambda: lru_cache(_CACHED_BATCHES)(count),
        )
        repeats = cached_count(tuple([text.continuation for text in texts]))
        values: list[float | None] = self.shares(repeats).tolist()
        # An empty text has no value, or saying nothing would count as never repeating.
        for index in (repeats.lengths == 0).nonzero()[0]:
            values[index] = None
        return values


@dataclass(kw_only=True)
class SeqRep(_RepetitionMetric):
    """The share of runs of N words (for seq-rep-N) that repeat an earlier one, as in a loop.

    Attributes:
        n: The length of the n-grams.
        unit: What is counted: words, the pieces between whitespace, or the run's tokens.
    """

    n: Annotated[int, Ge(1)]
    good_end = "lower"

    @property
    def max_n(self) -> int:
        return max(self.n, super().max_n)

    def shares(self, repeats: RepeatCounts) -> NDArray[Any]:
        return repeats.repeated_grams(self.n)


@dataclass(kw_only=True)
class TokRep(_RepetitionMetric):
    """The share of words that also occur among the L words before them (for tok-rep-L).

    Attributes:
        window: How far back to look for the same word.
        unit: What is counted: words, the pieces between whitespace, or the run's tokens.
    """

    window: Annotated[int, Ge(1)]
    good_end = "lower"

    def shares(self, repeats: RepeatCounts) -> NDArray[Any]:
        return repeats.repeated_within(self.window)


@dataclass(kw_only=True)
class Diversity(_RepetitionMetric):
    """How little the text repeats itself: the product of 1 − seq-rep-n over n = 2, 3, 4.

    Attributes:
        unit: What is counted: words, the pieces between whitespace, or the run's tokens.
    """

    chart_axis = "x"

    def shares(self, repeats: RepeatCounts) -> NDArray[Any]:
        product = math.prod(1 - repeats.repeated_grams(n) for n in _DIVERSITY_GRAMS)
        return cast("NDArray[Any]", product)


@hookimpl
def register_metrics(register: Register) -> None:
    register("seq-rep-{n}", SeqRep)
    register("tok-rep-{window}", TokRep)
    register("diversity", Diversity)
    register("length", Length)
