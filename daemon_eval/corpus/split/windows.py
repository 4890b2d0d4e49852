"""Cutting running text into prompts and references of exact token lengths."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from daemon_eval.api.tokenizer import Tokenizer

_WORD_START = re.compile(r"(?<!\S)\S")
_LONGEST_WORD = 40  # If there is no space in this many characters, the script has no words.
_TRIES = 50


def divide(text: str, count: int) -> list[str]:
    """Cut a text between words into `count` contiguous parts of about equal length."""
    cuts = [_word_start(text, len(text) * part // count) for part in range(1, count)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


@dataclass(frozen=True)
class WindowCutter:
    """Cuts windows, each of which is a prompt followed by its reference."""

    tokenizer: Tokenizer
    prompt_tokens: int
    max_new_tokens: int

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.max_new_tokens

    def windows(self, text: str) -> Iterator[tuple[str, str]]:
        """Yield prompts and references in the text's order, with no overlap."""
        start, failures = _word_start(text, 0), 0
        while failures < _TRIES and (ends := self._ends(text, start)):
            middle, end = ends
            if middle is None or end is None:
                start, failures = _word_start(text, start + 1), failures + 1
            else:
                yield text[start:middle], text[middle:end]
                start, failures = _word_start(text, end), 0

    def is_exact(self, prompt: str, reference: str) -> bool:
        """Tell whether the window, taken out of its text, still has the lengths it was cut to."""
        alone, joined = self.tokenizer.encode([prompt, prompt + reference])
        return len(joined) == self.tokens and alone == joined[: self.prompt_tokens]

    def _ends(self, text: str, start: int) -> list[int | None]:
        """Find where a prompt and a reference from `start` end, or nothing if the text runs out."""
        # A word's tokens change without its leading space, so the text is tokenised afresh.
        reach = 6 * self.tokens
        while True:
            (spans,) = self.tokenizer.spans([text[start : start + reach]])
            # The slice may end inside a word, so its last tokens are not to be trusted.
            if len(spans) >= self.tokens + 8 or start + reach >= len(text):
                break
            reach *= 2
        if len(spans) < self.tokens:
            return []

        def clean_end(tokens: int) -> int | None:
            end = spans[tokens - 1][1]
            splits = tokens < len(spans) and spans[tokens][0] < end
            end += start
            # Whitespace is tokenised by what follows it.
            return None if splits or text[end - 1].isspace() or _is_mark(text, end) else end

        return [clean_end(self.prompt_tokens), clean_end(self.tokens)]


def _word_start(text: str, position: int) -> int:
    if word := _WORD_START.search(text, position, position + _LONGEST_WORD):
        return word.start()
    while _is_mark(text, position) or text[position : position + 1].isspace():
        position += 1
    return position


def _is_mark(text: str, position: int) -> bool:
    """Tell whether the character is an accent or a vowel sign that belongs to the one before it."""
    return position < len(text) and unicodedata.category(text[position]).startswith("M")
