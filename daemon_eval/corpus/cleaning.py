"""Taking the answers out of generated texts, as other tools save them."""

from collections.abc import Sequence

from daemon_eval.api.reasoning import answer_of, reasoning_start
from daemon_eval.corpus.echo import find_echoes
from daemon_eval.corpus.padding import without_padding
from daemon_eval.corpus.tidy import set_apart
from daemon_eval.util.errors import UserError

_NEARLY_ALL = 0.9
_OPENED_BY_TEMPLATE = 0.1  # the share of texts that only close their reasoning


def answers_in(
    texts: Sequence[str], prompts: Sequence[str], echo: bool | None, source: str
) -> tuple[list[str], list[str]]:
    """Return the texts without padding, echoed prompts or reasoning, and a note of each change.

    `echo` says whether texts start with their prompts. If it is None, the texts must show it.
    """
    bare = list(map(without_padding, texts))
    padded = sum(map(str.__ne__, texts, bare))
    notes = [f"special tokens were left out at the ends of {padded} texts."] * bool(padded)
    echoes = [] if echo is False else find_echoes(prompts, bare)
    found, filled = [each for each in echoes if each], sum(map(bool, bare))
    # Where nothing follows most copies, the task may be one whose answer often is its prompt.
    is_plain = len(found) == filled or 2 * sum(bool(e.rest.strip()) for e in found) > len(found)
    is_sure = is_plain and sum(each.is_sure for each in found) >= _NEARLY_ALL * filled
    if 2 * len(found) > filled and (echo or is_sure):
        bare = [each.rest if each else text for text, each in zip(bare, echoes, strict=True)]
        notes.append(
            f"{len(found)} of {len(bare)} texts start with their prompt, which was left out."
        )
    elif 2 * len(found) > filled:
        raise UserError(
            f"In {source}, {len(found)} of {len(bare)} texts hold their prompt. Give --echo if "
            "a tool put it there, or --no-echo if the model wrote it."
        )
    elif echo:
        raise UserError(
            f"In {source}, only {len(found)} of {len(bare)} texts hold their prompt. Leave out "
            "--echo, or name the column that the model was given with --prompt-field."
        )
    answers, remarks = _without_reasoning(bare)
    return answers, notes + remarks


def _without_reasoning(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    answers = list(map(answer_of, texts))
    # Where the template opens the reasoning, a text with no mark at all has never ended it.
    only_closed = sum(
        answer not in (None, text) and reasoning_start(text) != 0
        for text, answer in zip(texts, answers, strict=True)
    )
    if only_closed > _OPENED_BY_TEMPLATE * len(texts):
        answers = [text and answer_of(text, opened=True) for text in texts]
    unfinished = answers.count(None)
    finished = sum(text != answer for text, answer in zip(texts, answers, strict=True)) - unfinished
    notes = [f"{finished} texts start with reasoning, which was left out."] * bool(finished)
    if unfinished:
        notes.append(f"{unfinished} texts never finish their reasoning, and count as empty.")
    return [answer or "" for answer in answers], notes


def with_leading_spaces(
    texts: Sequence[str], prompts: Sequence[str], references: Sequence[str]
) -> list[str]:
    """Put back the space between prompt and text, where a tool has stripped it from all texts."""
    spaced = [reference.startswith(" ") for reference in references]
    if 2 * sum(spaced) <= len(spaced) or any(text.startswith(" ") for text in texts):
        return set_apart(prompts, texts)
    pairs = zip(spaced, texts, strict=True)
    return [" " * (space and text[:1].isalnum()) + text for space, text in pairs]
