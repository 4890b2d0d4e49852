"""The same text, whatever system saved it."""

import re
import unicodedata
from collections.abc import Sequence

from daemon_eval.util.words import words

_SURROGATE = re.compile("[\ud800-\udfff]")


def tidy(text: str) -> str:
    """With `\\n` for every line ending, accents composed, and U+FFFD for half a character."""
    if has_half_character(text):
        text = _SURROGATE.sub("\ufffd", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def set_apart(prompts: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Give the texts a leading space, if most would run into their prompt's last word.

    A few among many are taken to be cut in mid-word on purpose. Scripts that are written without
    spaces need none.
    """
    joined = [
        bool(prompt[-1:].strip())
        and text[:1].isalnum()
        and len(words(prompt[-1] + 2 * text[0])) == 1
        for prompt, text in zip(prompts, texts, strict=True)
    ]
    if 2 * sum(joined) <= len(joined):
        return list(texts)
    return [" " * space + text for space, text in zip(joined, texts, strict=True)]


def has_half_character(text: str) -> bool:
    """JSON can spell half a character, as when an emoji is cut in two. No tokenizer takes one."""
    return not text.isascii() and bool(_SURROGATE.search(text))
