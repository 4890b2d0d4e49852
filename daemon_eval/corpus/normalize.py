"""Making texts and columns the same, whatever system saved them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from daemon_eval.api.conversation import Conversation
from daemon_eval.util.words import words

_SURROGATE = re.compile("[\ud800-\udfff]")
_DEEPEST = 32


def normalize_text(text: str) -> str:
    """End each line with `\\n`, compose accents, and replace half a character with U+FFFD."""
    if isinstance(text, Conversation):
        return Conversation({**m, "content": normalize_text(m["content"])} for m in text.messages)
    text = replace_lone_surrogates(text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def replace_lone_surrogates(text: str) -> str:
    """Replace half a character with U+FFFD, and leave the rest of the text as it is."""
    return _SURROGATE.sub("\ufffd", text) if has_lone_surrogate(text) else text


def has_lone_surrogate(text: str) -> bool:
    """Tell whether a text holds half a character, which JSON can spell and no tokenizer takes."""
    if text.isascii():
        return False
    try:
        text.encode()  # This is faster than a search, and it runs on every row of a corpus.
    except UnicodeEncodeError:
        return True
    return False


def add_missing_spaces(prompts: Sequence[str], texts: Sequence[str]) -> list[str]:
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


def to_json_value(value: Any, depth: int = _DEEPEST) -> Any:
    """Turn dates and the like into text, and NaN, bytes and what lies too deep into None."""
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars have this method.
        value = value.tolist()
    if not depth or isinstance(value, bytes):
        return None
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item, depth - 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
