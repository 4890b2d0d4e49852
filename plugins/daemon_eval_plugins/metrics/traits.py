"""Traits are cheap measures of a text's style, which together make up a row's profile."""

# ruff: noqa: RUF001

import math
import re
import string
from collections.abc import Callable, Mapping, Sequence

from daemon_eval import Context, Register, SelfContained, Text, TextMetric, hookimpl, words

Measure = Callable[[Text], float | None]

_PUNCTUATION = string.punctuation + "‘’“”„«»‹›–—…¿¡、。，．：；！？（）「」『』《》【】،؛؟।"
_LETTER = re.compile(r"[^\W\d_]")
_LIST_ITEM = re.compile(r"(?m)^[ \t]*(?:(?:[-*+]|\d{1,3}[.)])[ \t]+(?=\S)|[•・]|\d{1,3}、)")
_TITLES = "".join(rf"(?<!\b{title}\.)" for title in ("Mr", "Mrs", "Ms", "Dr", "St", "vs", "[A-Z]"))
_SENTENCE_END = re.compile(rf"""[.!?…\n。！？؟।။។](?:(?<![.!?…])|{_TITLES}["'”’»)\]]* (?![a-z]))""")
_WITHOUT_FULL_STOPS = re.compile("[\u0e00-\u0fff]")  # Thai, Lao and Tibetan mark none.


def _trait(summary: str, measure: Measure) -> type[TextMetric]:
    """Return a metric of the profile, whose value is a function of one text."""

    class Trait(SelfContained, TextMetric):
        __doc__ = summary
        role = "trait"

        def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
            return [measure(text) for text in texts]

    return Trait


def _rate(pattern: str | re.Pattern[str], english: bool = False) -> Measure:
    """Return a measure of a pattern's matches per 100 words."""
    find = re.compile(pattern).findall

    def measure(text: Text) -> float | None:
        count = len(words(text.continuation))
        if not count or (english and not _is_latin(text.continuation)):
            return None
        return 100 * len(find(text.continuation.rstrip().lstrip(" "))) / count

    return measure


def _pronouns(forms: str, *patterns: str) -> Measure:
    # Only a first letter may be a capital, since US and IT are no pronouns.
    spellings = [*forms.split(), *forms.title().split(), *patterns]
    initials = "".join({spelling[0] for spelling in spellings})
    return _rate(rf"\b(?=[{initials}])(?:{'|'.join(spellings)})\b", english=True)


def _is_latin(text: str) -> bool:
    """Tell whether most of a text's letters are those of English, or it has none."""
    if text.isascii():
        return True
    letters = "".join(filter(str.isalpha, text))
    return 2 * len(letters.encode("ascii", "ignore")) >= len(letters)


def _bare_words(text: str) -> list[str]:
    """Return a text's words without the punctuation around them."""
    return [bare for word in words(text.replace("’", "'")) if (bare := word.strip(_PUNCTUATION))]


def _sentence_lengths(text: str) -> list[int]:
    if _WITHOUT_FULL_STOPS.search(text) and not _is_latin(text):
        return []
    sentences = _SENTENCE_END.split(_LIST_ITEM.sub("", text))
    return [len(words(sentence)) for sentence in sentences if _LETTER.search(sentence)]


def _sentence_length(text: Text) -> float | None:
    lengths = _sentence_lengths(text.continuation)
    return sum(lengths) / len(lengths) if lengths else None


def _sentence_spread(text: Text) -> float | None:
    if len(lengths := _sentence_lengths(text.continuation)) < 2:
        return None
    mean = sum(lengths) / len(lengths)
    return math.sqrt(sum((length - mean) ** 2 for length in lengths) / (len(lengths) - 1))


def _characters_per_word(text: Text) -> float | None:
    found = _bare_words(text.continuation)
    # In a script without spaces, each character counts as a word, which says nothing of length.
    if not found or len(found) > 2 * len(text.continuation.split()):
        return None
    return len("".join(found)) / len(found)


def _capitals(text: Text) -> float | None:
    found = _bare_words(text.continuation)
    initials = "".join([word[0] for word in found])
    capitals, small = (sum(map(test, initials)) for test in (str.isupper, str.islower))
    is_cased = 2 * (capitals + small) > sum(map(str.isalpha, initials))
    return 100 * capitals / len(found) if is_cased else None


def _copied(text: Text) -> float | None:
    found = _bare_words(text.continuation.casefold())
    prompt = set(_bare_words(text.prompt.casefold()))
    return 100 * sum(map(prompt.__contains__, found)) / len(found) if found and prompt else None


_TRAITS: Mapping[str, tuple[str, Measure]] = {
    "word-count": ("Words in the scored text.", lambda text: len(words(text.continuation))),
    "sentence-length": ("Words per sentence.", _sentence_length),
    "sentence-spread": ("The standard deviation of sentence length, in words.", _sentence_spread),
    "characters-per-word": ("Characters per word, without its punctuation.", _characters_per_word),
    "comma-rate": ("Commas per 100 words.", _rate(r"[,，、،](?!(?<=\d,)\d)")),
    "colon-rate": (
        "Colons and semicolons per 100 words.",
        _rate(r"[:;：；؛](?!//|(?<=\d:)\d)"),
    ),
    "dash-rate": (
        "Dashes per 100 words, without hyphens and ranges of numbers.",
        # A hyphen stands for a dash if it is doubled, or has a space on each side within a line.
        _rate(r"[-–—](?!(?<=\d–)\d)(?:(?<!-)[–—]*|(?<=\S -) |(?<=[^-|:\n]-)-(?![-|:]))"),
    ),
    "question-rate": ("Question marks per 100 words.", _rate("[?？؟]")),
    "exclamation-rate": ("Exclamation marks per 100 words.", _rate("[!！]")),
    "quote-rate": (
        "Quotation marks per 100 words, without single ones.",
        _rate('["“”„«»「」『』]'),
    ),
    "bracket-rate": ("Opening brackets per 100 words.", _rate(r"[(\[（【]")),
    "digit-rate": ("Digits per 100 words.", _rate(r"\d")),
    "capital-rate": ("Words that start with a capital, per 100 words.", _capitals),
    "line-break-rate": (
        "Line breaks per 100 words. Several in a row count as one.",
        _rate(r"\n\s*"),
    ),
    "list-item-rate": ("Bulleted or numbered lines per 100 words.", _rate(_LIST_ITEM)),
    "markdown-rate": (
        "Markdown headings, bold, code, links and table rows per 100 words.",
        _rate(r"(?m)^#{1,6} |^\|.*\|$|\*\*[^*\n]+\*\*|```[^`]*(?:```)?|`[^`\n]+`|\]\([^()\s]+\)"),
    ),
    "first-person-rate": (
        "English first-person pronouns, such as I and our, per 100 words.",
        _pronouns("me my mine myself we us our ours ourselves", r"I(?!\.\w)", r"i(?![.)])"),
    ),
    "second-person-rate": (
        "English second-person pronouns, such as you, per 100 words.",
        _pronouns("you your yours yourself yourselves"),
    ),
    "third-person-rate": (
        "English third-person pronouns, such as she, it and their, per 100 words.",
        _pronouns(
            "he him his himself she her hers herself it its itself "
            "they them their theirs themselves"
        ),
    ),
    "contraction-rate": (
        "English contractions, such as don't, per 100 words.",
        # After most words, 's is a possessive.
        _rate(
            r"(?i)['’](?<=\w.)(?:t|re|ve|ll|d|m|"
            r"(?:(?<=\b(?:it|he).)|(?<=\b(?:she|who|let).)|(?<=(?:.hat|here).))s)\b",
            english=True,
        ),
    ),
    "copy-rate": ("Words that are also in the prompt, per 100 words.", _copied),
}


# The names are plain ones, so a user's own metric of the same name takes precedence.
@hookimpl(trylast=True)
def register_metrics(register: Register) -> None:
    for name, (summary, measure) in _TRAITS.items():
        register(name, _trait(summary, measure))
