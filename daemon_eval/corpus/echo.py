"""Finding the copy of the prompt that some tools leave at the start of each generated text."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import NamedTuple

from daemon_eval.api.reasoning import reasoning_start
from daemon_eval.corpus.padding import without_padding

_LONGEST_PREAMBLE = 20_000  # characters before the prompt
_SHORTEST_SURE = 20  # characters; a model may well say a shorter prompt again
_FEWEST_EXACT = 0.25  # of the texts, before the others are searched for altered copies
_SIMILAR = 0.8
_TEMPLATE_END = re.compile(r".*[\n>\]:]", re.DOTALL)
# How the common templates hand the turn to the model, with and without their special tokens.
_REPLY_MARK = re.compile(
    r"(?:### (?:Response|Assistant):|\[/INST\]|\b(?:ASSISTANT|Assistant):|<.[Aa]ssistant.>"
    r"|assistant<\|end_header_id\|>|(?:\n|<\|im_start\|>|<start_of_turn>)(?:assistant|model)\n)\n*"
)


class Echo(NamedTuple):
    """What follows the prompt in a text, and whether a tool surely put the prompt there."""

    rest: str
    is_sure: bool = True


def find_echoes(prompts: Sequence[str], texts: Sequence[str]) -> list[Echo | None]:
    """Return each text's echo, or None where the text does not hold its prompt.

    The copy may be spaced differently, as a tokenizer leaves it. It is sure if it starts the text,
    or stands in a chat template. After anything else, the model may be quoting it.
    """
    pairs = [(without_padding(p), text) for p, text in zip(prompts, texts, strict=True)]
    found = [_split(*pair) for pair in pairs]
    starts = Counter(each[0] for each in found if each)
    template = starts.most_common(1)[0][0] if starts else ""
    if (
        template
        and len({p for p, e in zip(prompts, found, strict=True) if e and e[0] == template}) < 2
    ):
        template = ""
    shared = commonprefix([each[1] for each in found if each and each[0] == template])
    closing = _closing_length(shared) if template else 0

    echoes: list[Echo | None] = []
    for (prompt, text), each in zip(pairs, found, strict=True):
        if each is None:
            may_be_altered = starts[template] >= _FEWEST_EXACT * len(texts)
            rest = _after_altered(prompt, text, len(template)) if may_be_altered else None
            each = None if rest is None else (template, rest)
        if each is None:
            echoes.append(None)
        elif each[0] and (mark := _REPLY_MARK.search(each[1])):
            echoes.append(Echo(each[1][mark.end() :]))
        elif each[0] == template:
            echoes.append(Echo(each[1].removeprefix(shared[:closing])))
        else:
            echoes.append(Echo(each[1], not each[0]) if len(prompt) >= _SHORTEST_SURE else None)
    return echoes


def _closing_length(shared: str) -> int:
    """Tell how much of what all texts have after their prompt belongs to the template."""
    if (start := reasoning_start(shared)) is not None:
        return start  # The mark stays, since it shows that reasoning follows.
    return found.end() if (found := _TEMPLATE_END.match(shared)) else 0


def _split(prompt: str, text: str) -> tuple[str, str] | None:
    """Return what comes before the prompt, without its spaces, and what comes after it."""
    if not (wanted := _unspaced(prompt)):
        return None
    if text.startswith(prompt):
        return "", text[len(prompt) :]
    start = _unspaced(text[: 2 * len(prompt) + _LONGEST_PREAMBLE])
    if len(wanted) < _SHORTEST_SURE and start.startswith(wanted):
        return None
    if (place := start.find(wanted)) < 0:
        return None
    echo = re.match(rf"(?:\s*+\S){{{place + len(wanted)}}}", text)
    assert echo
    return start[:place], text[echo.end() :]


def _after_altered(prompt: str, text: str, template: int) -> str | None:
    """A tokenizer may also drop or replace characters that it lacks."""
    start = text[: 2 * template + len(prompt) * 5 // 4]
    # A text that is little more than its prompt is an edit of it, as in correcting grammar.
    if len(prompt) < _SHORTEST_SURE or start == text:
        return None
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
