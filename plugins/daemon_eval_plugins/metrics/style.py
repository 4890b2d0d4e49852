"""These metrics tell how easy a text is to read, and whether it got to its end."""

import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence

from daemon_eval import NO_LIMIT, Context, Register, SelfContained, Text, TextMetric, hookimpl

_WORD = re.compile(r"[^\W_]+(?:['\u2019][^\W_]+)*")
_SENTENCE_END = re.compile(r"""[.!?]+["'\u201d\u2019)\]]*(?:\s|$)|\n""")
_VOWELS = re.compile(r"[aeiouy]+")
# The e is silent in make, makes and walked, but not in table, places or wanted.
_SILENT_E = re.compile(r"(?:[^aeiouyl]e|[aeiouyl]le|[^aeiouycgsxzhl]es|[aeiouy]les|[^aeiouytd]ed)$")


def syllables(word: str) -> int:
    """Estimate the number of syllables in an English word from its spelling."""
    return max(1, len(_VOWELS.findall(word)) - bool(_SILENT_E.search(word)))


class ReadingEase(SelfContained, TextMetric):
    """Flesch's reading ease of English text. About 90 is very easy, and 30 very hard."""

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        return [_flesch(text.continuation) for text in texts]


def _flesch(text: str) -> float | None:
    decomposed = unicodedata.normalize("NFKD", text.lower())
    plain = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    letters = [letter for letter in plain if letter.isalpha()]
    # The text has no letters, or is in another script.
    if 2 * sum(map(str.isascii, letters)) <= len(letters):
        return None
    words = _WORD.findall(plain)
    sentences = sum(bool(_WORD.search(part)) for part in _SENTENCE_END.split(plain))
    per_word = sum(map(syllables, words)) / len(words)
    return 206.835 - 1.015 * len(words) / sentences - 84.6 * per_word


class CutOff(TextMetric):
    """The share of texts that run into the token limit."""

    percent = True
    good_end = "lower"

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"tokenizer": context.tokenizer_model.name, "limit": context.limit}

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        if context.limit == NO_LIMIT:
            warnings.warn(
                "cut-off needs the texts' limit. Give it as --max-new-tokens.", stacklevel=1
            )
            return [None] * len(texts)
        encoded = context.tokenizer.encode([text.continuation for text in texts])
        use_sampled = not context.pinned_tokenizer
        return [
            float(len((use_sampled and text.token_ids) or ids) >= context.limit)
            for text, ids in zip(texts, encoded, strict=True)
        ]


@hookimpl
def register_metrics(register: Register) -> None:
    register("reading-ease", ReadingEase)
    register("cut-off", CutOff)
