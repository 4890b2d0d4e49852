"""Finding the copy of the prompt that some tools leave at the start of each generated text."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import NamedTuple

from daemon_eval.api.reasoning import reasoning_start
from daemon_eval.corpus.outputs.padding import without_padding

_LONGEST_PREAMBLE = 20_000  # A prompt is looked for after at most this many characters.
_SHORTEST_SURE = 20  # A model may well repeat a prompt of fewer characters.
_FEWEST_EXACT = 0.25  # Altered copies are looked for only if this share of texts have exact ones.
_SIMILAR = 0.8  # An altered copy keeps this share of the prompt's characters.
_TEMPLATE_END = re.compile(r".*[\n>\]:]", re.DOTALL)
# The common templates hand the turn to the model so, with or without their special tokens.
_REPLY_MARK = re.compile(
    r"(?:### (?:Response|Assistant):|\[/INST\]|\b(?:ASSISTANT|Assistant):|<.[Aa]ssistant.>"
    r"|assistant<\|end_header_id\|>|(?:\n|<\|im_start\|>|<start_of_turn>)(?:assistant|model)\n)\n*"
)


class Echo(NamedTuple):
    """What follows the prompt in a text, and whether a tool surely put the prompt there."""

    rest: str
    is_sure: bool = True


class _AroundPrompt(NamedTuple):
    """What a text has before its copy of the prompt, without the spaces, and what it has after."""

    before: str
    after: str


def find_echoes(prompts: Sequence[str], texts: Sequence[str]) -> list[Echo | None]:
    """Return each text's echo, or None where the text does not hold its prompt.

    The copy may be spaced differently, as a tokenizer leaves it. It is sure if it starts the text,
    or stands in a chat template. After anything else, the model may be quoting it.
    """
    prompts = list(map(without_padding, prompts))
    copies = [_find_copy(prompt, text) for prompt, text in zip(prompts, texts, strict=True)]
    opening = _template_opening(prompts, copies)
    in_template = [copy.after for copy in copies if copy and copy.before == opening]
    shared = commonprefix(in_template)  # noqa: RUF071 - these are texts, not paths
    closing = _template_closing(shared) if opening else ""
    may_be_altered = len(in_template) >= _FEWEST_EXACT * len(texts)

    def echo_in(prompt: str, text: str, copy: _AroundPrompt | None) -> Echo | None:
        if copy is None and may_be_altered:
            copy = _find_altered_copy(prompt, text, opening)
        if copy is None:
            return None
        if copy.before and (mark := _REPLY_MARK.search(copy.after)):
            return Echo(copy.after[mark.end() :])
        if copy.before == opening:
            return Echo(copy.after.removeprefix(closing))
        return Echo(copy.after, is_sure=not copy.before) if len(prompt) >= _SHORTEST_SURE else None

    return list(map(echo_in, prompts, texts, copies, strict=True))


def _template_opening(prompts: Sequence[str], copies: Sequence[_AroundPrompt | None]) -> str:
    """Return what most often comes before the prompt, if it does so for two different prompts."""
    counts = Counter(copy.before for copy in copies if copy)
    commonest = counts.most_common(1)[0][0] if counts else ""
    opened = {
        p for p, copy in zip(prompts, copies, strict=True) if copy and copy.before == commonest
    }
    return commonest if len(opened) > 1 else ""


def _template_closing(shared: str) -> str:
    """Return the part of what all texts have after their prompt that belongs to the template."""
    if (start := reasoning_start(shared)) is not None:
        return shared[:start]  # The mark stays, since it shows that reasoning follows.
    return found[0] if (found := _TEMPLATE_END.match(shared)) else ""


def _find_copy(prompt: str, text: str) -> _AroundPrompt | None:
    """Find a copy of the prompt that differs from it in its spaces at most."""
    if not (wanted := _unspaced(prompt)):
        return None
    if text.startswith(prompt):
        return _AroundPrompt("", text[len(prompt) :])
    start = _unspaced(text[: 2 * len(prompt) + _LONGEST_PREAMBLE])
    if len(wanted) < _SHORTEST_SURE and start.startswith(wanted):
        return None
    if (place := start.find(wanted)) < 0:
        return None
    echo = re.match(rf"(?:\s*+\S){{{place + len(wanted)}}}", text)
    assert echo
    return _AroundPrompt(start[:place], text[echo.end() :])


def _find_altered_copy(prompt: str, text: str, opening: str) -> _AroundPrompt | None:
    """Find a copy in which a tokenizer has dropped or replaced the characters that it lacks."""
    start = text[: 2 * len(opening) + len(prompt) * 5 // 4]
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
    return _AroundPrompt(opening, text[skipped * 3 // 4 + blocks[-1].b + blocks[-1].size :])


def _unspaced(text: str) -> str:
    return "".join(text.split())
