"""Finding an answer in a reply, by whole words and without regard to case or punctuation."""

import re
import unicodedata
from functools import cache

from daemon_eval import words

_ASCII_FORMS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_THOUSANDS = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+(?!\.?\d)")
_BARE_DECIMAL = re.compile(r"(?<![^\s(=$-])\.(?=\d)")
_INITIALS = re.compile(r"\b[^\W\d_](?:\.[^\W\d_]\b)+")
_CONTRACTION = re.compile(r"(?<=\w)'(?:s\b|(?=(?:t|d|m|ll|re|ve)\b))")
_WORD = re.compile(
    r"""
    (?:(?<![^\s(\[{=:$*`"'])-(?=\d))?       # A minus sign counts, but a dash after a word does not.
    (?:[a-z0-9\x80-\U0010ffff]|(?<=\d)\.(?=\d))+    # A point between digits is part of a number.
    (?:(?<=[a-z])[+\#]+(?![a-z+\#]))?       # C++ and C# are not C.
    """,
    re.VERBOSE,
)


def holds_answer(reply: str, answer: str, *, exact: bool) -> bool:
    """Tell whether the answer's words stand together in the reply, or are all of it."""
    if wanted := answer_words(answer):
        # With a space at each end, only whole words can match.
        answer, reply = (f" {' '.join(each)} " for each in (wanted, answer_words(reply)))
    else:  # The answer is a symbol, so punctuation cannot be ignored.
        answer, reply = _folded(answer).strip(), _folded(reply).strip()
    return answer == reply if exact else answer in reply


def answer_words(text: str) -> list[str]:
    """Return a text's words and numbers, in one spelling and without punctuation."""
    if not (text := _folded(text)).isascii():
        text = "".join(map(_spaced, text))
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    text = _ZERO_DECIMALS.sub("", _BARE_DECIMAL.sub("0.", text))
    text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), text)
    return _WORD.findall(_CONTRACTION.sub("", text))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_ASCII_FORMS)


@cache
def _spaced(character: str) -> str:
    """Turn punctuation beyond ASCII into a space, and set apart each character that is a word."""
    if not character.isascii() and unicodedata.category(character)[0] not in "LMN":
        return " "
    # Korean has spaces, but it joins its particles to the word before them.
    is_word = len(words(2 * character)) == 2 or "\uac00" <= character <= "\ud7a3"
    return f" {character} " if is_word else character
