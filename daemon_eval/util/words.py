"""Splitting a text into words, whether or not its script puts spaces between them."""

import re

_UNSPACED = (
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar, Khmer
    "\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"  # Tai scripts, Balinese, Javanese
    "\u3040-\u312f\uff66-\uff9f"  # kana, Bopomofo, half-width kana
    "\u3400-\ua48f\uf900-\ufaff\U00020000-\U0003ffff"  # Han, Yi
)
_CHARACTER = re.compile(f"[{_UNSPACED}]")
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_LONGEST_NAME = 4  # A name of up to this many such characters is one word.


def words(text: str) -> list[str]:
    """Split a text into words, as the built-in metrics do by default.

    The text is split at whitespace. In a script that is written without spaces, such as Chinese or
    Thai, each character is a word. Among spaced words, a name of a few such characters stays whole.

    Args:
        text: The text to split.
    """
    spaced = text.split()
    if text.isascii() or not (unspaced := len(_CHARACTER.findall(text))):
        return spaced
    if unspaced > len(spaced):
        return _WORD.findall(text)
    found: list[str] = []
    for word in spaced:
        found += _WORD.findall(word) if len(_CHARACTER.findall(word)) > _LONGEST_NAME else [word]
    return found
