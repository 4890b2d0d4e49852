"""Finding the copy of the prompt that some tools leave at the start of each generated text."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from os.path import commonprefix

from daemon_eval.corpus.padding import without_padding

_LONGEST_TEMPLATE = 2000  # characters before the prompt
_SHORTEST_SURE = 20  # characters; a model may well say a shorter prompt again
_FEWEST_EXACT = 0.25  # of the texts, before the others are searched for altered copies
_SIMILAR = 0.8
_TEMPLATE_END = re.compile(r".*[\n>\]:]", re.DOTALL)


def without_echoes(prompts: Sequence[str], texts: Sequence[str]) -> list[str | None]:
    """Return what follows the prompt in each text, or None where the text does not start with it.

    The copy may be spaced differently, as a tokenizer leaves it, and may stand in a chat template
    that the texts share.
    """
    pairs = [(without_padding(p), text) for p, text in zip(prompts, texts, strict=True)]
    found = [_split(*pair) for pair in pairs]
    starts = Counter(each[0] for each in found if each)
    if not starts:
        return [None] * len(texts)
    template = starts.most_common(1)[0][0]
    if template and len({p for p, e in zip(prompts, found, strict=True) if e}) < 2:
        template = ""
    rests = [each[1] if each and each[0] == template else None for each in found]
    if starts[template] >= _FEWEST_EXACT * len(texts):
        rests = [
            _after_altered(*pair, len(template)) if rest is None else rest
            for pair, rest in zip(pairs, rests, strict=True)
        ]
    shared = commonprefix([rest for rest in rests if rest is not None])  # noqa: RUF071
    if template and (closing := _TEMPLATE_END.match(shared)):
        return [rest and rest[closing.end() :] for rest in rests]
    return rests


def _split(prompt: str, text: str) -> tuple[str, str] | None:
    """Return what comes before the prompt, without its spaces, and what comes after it."""
    if not (wanted := _unspaced(prompt)):
        return None
    if text.startswith(prompt):
        return "", text[len(prompt) :]
    start = _unspaced(text[: 2 * len(prompt) + _LONGEST_TEMPLATE])
    if len(wanted) < _SHORTEST_SURE and start.startswith(wanted):
        return None
    if (place := start.find(wanted)) < 0:
        return None
    echo = re.match(rf"(?:\s*+\S){{{place + len(wanted)}}}", text)
    assert echo
    return start[:place], text[echo.end() :]


def _after_altered(prompt: str, text: str, template: int) -> str | None:
    """A tokenizer may also drop or replace characters that it lacks."""
    if len(prompt) < _SHORTEST_SURE:
        return None
    start = text[: 2 * template + len(prompt) * 5 // 4]
    # Only the ends are compared, since the time grows with the square of the length.
    skipped = max(0, len(prompt) - 400)
    wanted = prompt[skipped:]
    matcher = SequenceMatcher(None, wanted, start[skipped * 3 // 4 :], autojunk=False)
    blocks = [block for block in matcher.get_matching_blocks() if block.size > 2]
    if sum(block.size for block in blocks) < _SIMILAR * len(wanted):
        return None
    return text[skipped * 3 // 4 + blocks[-1].b + blocks[-1].size :]


def _unspaced(text: str) -> str:
    return "".join(text.split())
