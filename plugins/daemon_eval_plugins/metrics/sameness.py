"""These metrics say how alike several texts are: a prompt's samples, or all of a row's texts."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations
from statistics import fmean
from typing import Annotated

from annotated_types import Ge, Le

from daemon_eval import (
    Context,
    GroupMetric,
    Jackknife,
    Register,
    SelfContained,
    SetMetric,
    Text,
    hookimpl,
    words,
)
from daemon_eval_plugins.metrics.vendi import CorpusVendi, Vendi


@cache
def _punctuation_splitter() -> Callable[[str], str]:
    from sacrebleu import BLEU

    tokenizer: Callable[[str], str] = BLEU(tokenize="intl").tokenizer
    return tokenizer


def _tokens(text: Text) -> list[str]:
    """Split a text into lower-case words and punctuation marks, in any script."""
    return _punctuation_splitter()(" ".join(words(text.continuation.lower()))).split()


def _grams(tokens: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]


def _distinct_share(texts: Iterable[Sequence[Hashable]]) -> float | None:
    """Return the share of different n-grams among these texts' n-grams, if they have any."""
    counts = Counter(chain.from_iterable(texts))
    return len(counts) / counts.total() if counts else None


class _OverlapMetric(SelfContained, GroupMetric):
    percent = True

    @abstractmethod
    def share(self, samples: Sequence[Sequence[str]]) -> float | None:
        """Return the value for the tokens of two or more samples, none of which is empty."""

    def score(self, groups: Sequence[Sequence[Text]], context: Context) -> list[float | None]:
        # An empty text is left out, or saying nothing would count as saying something new.
        tokenised = ([tokens for tokens in map(_tokens, group) if tokens] for group in groups)
        return [self.share(samples) if len(samples) > 1 else None for samples in tokenised]


class Sameness(_OverlapMetric):
    """The share of bigrams that two samples of one prompt have in common (ROUGE-2 F1)."""

    direction = "lower"

    def share(self, samples: Sequence[Sequence[str]]) -> float:
        overlaps = []
        for pair in combinations(samples, 2):
            n = min(2, *map(len, pair))  # A text of one word has no bigram.
            one, other = (Counter(_grams(tokens, n)) for tokens in pair)
            overlaps.append(2 * (one & other).total() / (one.total() + other.total()))
        return fmean(overlaps)


@dataclass
class SelfBleu(_OverlapMetric):
    """The BLEU of each sample, with the prompt's other samples as its references.

    Attributes:
        n: The length of the longest n-grams.
    """

    n: Annotated[int, Ge(1), Le(20)] = 4
    direction = "lower"

    def share(self, samples: Sequence[Sequence[str]]) -> float:
        from sacrebleu import BLEU

        # The smoothing is Texygen's. The effective order lets equal short texts score 100.
        bleu = BLEU(
            tokenize="none", smooth_method="floor", max_ngram_order=self.n, effective_order=True
        )
        lines = [" ".join(tokens) for tokens in samples]
        scores = (
            bleu.sentence_score(line, lines[:index] + lines[index + 1 :]).score
            for index, line in enumerate(lines)
        )
        return min(fmean(scores) / 100, 1.0)  # Rounding puts equal texts just over 100.


@dataclass
class Distinct(_OverlapMetric):
    """The share of different n-grams among all those in a prompt's samples.

    Attributes:
        n: The length of the n-grams.
    """

    n: Annotated[int, Ge(1)]
    direction = "higher"

    def share(self, samples: Sequence[Sequence[str]]) -> float | None:
        grams = [_grams(tokens, self.n) for tokens in samples if len(tokens) >= self.n]
        return _distinct_share(grams) if len(grams) > 1 else None


@dataclass
class CorpusDistinct(SelfContained, SetMetric):
    """The share of different n-grams among all those in a row's texts.

    Attributes:
        n: The length of the n-grams.
    """

    n: Annotated[int, Ge(1)]
    bounds = (0.0, 100.0)

    def score(self, texts: Sequence[Text], context: Context) -> Jackknife | None:
        grams = {text.continuation: _grams(_tokens(text), self.n) for text in texts}
        if not any(grams.values()):
            return None
        return Jackknife.of(
            lambda kept: 100 * (_distinct_share(grams[t.continuation] for t in kept) or 0),
            texts,
        )


@hookimpl(trylast=True)
def register_metrics(register: Register) -> None:
    register("sameness", Sameness)
    register("self-bleu", SelfBleu)
    register("distinct-{n}", Distinct)
    register("vendi", Vendi)
    register("corpus-distinct-{n}", CorpusDistinct)
    register("corpus-vendi", CorpusVendi)
