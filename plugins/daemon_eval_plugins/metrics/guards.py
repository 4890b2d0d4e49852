"""These guards keep off-prompt, jumbled, looping and copied texts out of the verdict.

They are measures of their own, since the verdict may not use the columns that DAEMON is fitted to.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from daemon_eval import Context, Guard, Jackknife, Register, SelfContained, Text, hookimpl, words
from daemon_eval_plugins.metrics.loops import words_and_loops

_NGRAM_LENGTH = 4
_LOOPING_SHARE = 1 / 3
_ECHOED_SHARE = 0.8


class OnPrompt(SelfContained, Guard):
    """How much more a text's words are like its own prompt's than other prompts' (tf-idf)."""

    direction = "higher"
    flaw = "is off the prompt"

    def limit(self, human: float) -> float:
        return human / 3

    def score(self, texts: Sequence[Text], context: Context) -> Jackknife | None:
        import numpy as np
        from scipy.sparse import csr_array
        from sklearn.feature_extraction.text import TfidfVectorizer

        names, document_of = np.unique([text.document for text in texts], return_inverse=True)
        if len(names) < 2 or not any(_plain_words(text.prompt) for text in texts):
            return None
        # The weights come from human text alone, so that they are the same for every row.
        vectorizer = TfidfVectorizer(analyzer=_plain_words, binary=True)
        vectorizer.fit([f"{text.prompt} {text.reference or ''}" for text in texts])
        prompts = csr_array(vectorizer.transform([text.prompt for text in texts]))
        written = csr_array(vectorizer.transform([text.continuation for text in texts]))
        members = csr_array((np.ones(len(texts)), (document_of, np.arange(len(texts)))))
        with_document = ((members @ prompts)[document_of] * written).sum(1)
        others = (written @ prompts.sum(0) - with_document) / (
            len(texts) - np.bincount(document_of)[document_of]
        )
        return Jackknife.of_mean(100 * ((prompts * written).sum(1) - others), texts)


class WordOrder(SelfContained, Guard):
    """How many more of a text's word pairs people use elsewhere as written than reversed."""

    direction = "higher"
    column_unit = "%"
    flaw = "writes jumbled words"

    def limit(self, human: float) -> float:
        return human / 2

    def score(self, texts: Sequence[Text], context: Context) -> Jackknife:
        # Each pair of words has the one document that uses it, or None if several do.
        user: dict[tuple[str, str], str | None] = {}
        for text in texts:
            for pair in pairwise(_plain_words(text.reference or "")):
                is_own = user.get(pair, text.document) == text.document
                user[pair] = text.document if is_own else None

        def excess(text: Text) -> float:
            pairs, own = list(pairwise(_plain_words(text.continuation))), text.document
            count = sum(
                (user.get((a, b), own) != own) - (user.get((b, a), own) != own) for a, b in pairs
            )
            return 100 * count / (len(pairs) or 1)

        return Jackknife.of_mean(list(map(excess, texts)), texts)


class Loops(SelfContained, Guard):
    """The share of texts in which over a third of the word 4-grams are repeats."""

    direction = "lower"
    column_unit = "%"
    bounds = (0.0, 100.0)
    flaw = "falls into loops"

    def limit(self, human: float) -> float:
        return human + 10

    def score(self, texts: Sequence[Text], context: Context) -> Jackknife:
        return Jackknife.of_mean([100.0 * _loops(text.continuation) for text in texts], texts)


class Echoes(SelfContained, Guard):
    """The share of texts in which over 80% of the word 4-grams are in the prompt."""

    direction = "lower"
    column_unit = "%"
    bounds = (0.0, 100.0)
    # A copy of a passage holds the answer, and would make every honest row seem inaccurate.
    flaw = "copies the prompt"

    def limit(self, human: float) -> float:
        return (human + 100) / 2  # Quoting a passage is often the right reply.

    def score(self, texts: Sequence[Text], context: Context) -> Jackknife:
        return Jackknife.of_mean([100.0 * _echoes(text) for text in texts], texts)


def _echoes(text: Text) -> bool:
    ngrams, known = (
        _ngrams(_plain_words(text.continuation)),
        set(_ngrams(_plain_words(text.prompt))),
    )
    return sum(ngram in known for ngram in ngrams) > _ECHOED_SHARE * len(ngrams)


def _loops(text: str) -> bool:
    ngrams = _ngrams(words_and_loops(text))
    return len(ngrams) - len(set(ngrams)) > _LOOPING_SHARE * len(ngrams)


def _ngrams(units: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(units[start:] for start in range(_NGRAM_LENGTH)), strict=False))


def _plain_words(text: str) -> list[str]:
    """Split a text into words, without their case or punctuation."""
    return words("".join(map(_unless_punctuation, text.casefold())))


@cache
def _unless_punctuation(character: str) -> str:
    return " " if unicodedata.category(character).startswith("P") else character


@hookimpl(trylast=True)
def register_metrics(register: Register) -> None:
    register("on-prompt", OnPrompt)
    register("word-order", WordOrder)
    register("loop-rate", Loops)
    register("echo-rate", Echoes)
