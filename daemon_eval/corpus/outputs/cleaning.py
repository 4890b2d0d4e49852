"""Taking the answers out of generated texts, as other tools save them."""

from collections.abc import Sequence

from daemon_eval.api.reasoning import answer_of, reasoning_start
from daemon_eval.corpus.normalize import add_missing_spaces
from daemon_eval.corpus.outputs.echo import find_echoes
from daemon_eval.corpus.outputs.padding import without_padding
from daemon_eval.util.errors import UserError

_NEARLY_ALL = 0.9
# If more than this share of texts only close their reasoning, the chat template opened it.
_OPENED_BY_TEMPLATE = 0.1


def answers_in(
    texts: Sequence[str], prompts: Sequence[str], echo: bool | None, source: str
) -> tuple[list[str], list[str]]:
    """Return the texts without padding, echoed prompts or reasoning, and a note of each change.

    `echo` says whether texts start with their prompts. If it is None, the texts must show it.
    """
    unpadded = list(map(without_padding, texts))
    padded = sum(map(str.__ne__, texts, unpadded, strict=True))
    notes = [f"special tokens were left out at the ends of {padded} texts."] if padded else []
    replies, echo_notes = _without_echoes(unpadded, prompts, echo, source)
    answers, reasoning_notes = _without_reasoning(replies)
    return answers, notes + echo_notes + reasoning_notes


def _without_echoes(
    texts: list[str], prompts: Sequence[str], echo: bool | None, source: str
) -> tuple[list[str], list[str]]:
    """Remove the prompts if most texts hold theirs, and ask if the model may have written them."""
    echoes = [] if echo is False else find_echoes(prompts, texts)
    found, filled = [each for each in echoes if each], sum(map(bool, texts))
    share = f"{len(found)} of {len(texts)} texts"
    if 2 * len(found) <= filled:
        if echo:
            raise UserError(
                f"In {source}, only {share} hold their prompt. Leave out --echo, or name the "
                "column that the model was given with --prompt-field."
            )
        return texts, []
    # Where nothing follows most copies, the task may be one whose answer often is its prompt.
    most_go_on = 2 * sum(bool(each.rest.strip()) for each in found) > len(found)
    nearly_all_sure = sum(each.is_sure for each in found) >= _NEARLY_ALL * filled
    if not (echo or (nearly_all_sure and (most_go_on or len(found) == filled))):
        raise UserError(
            f"In {source}, {share} hold their prompt. Give --echo if a tool put it there, or "
            "--no-echo if the model wrote it."
        )
    replies = [each.rest if each else text for text, each in zip(texts, echoes, strict=True)]
    return replies, [f"{share} start with their prompt, which was left out."]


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
    notes = [f"{finished} texts start with reasoning, which was left out."] if finished else []
    if unfinished:
        notes.append(f"{unfinished} texts never finish their reasoning, and count as empty.")
    return [answer or "" for answer in answers], notes


def with_leading_spaces(
    texts: Sequence[str], prompts: Sequence[str], references: Sequence[str]
) -> list[str]:
    """Put back the space between prompt and text, where a tool has stripped it from all texts."""
    spaced = [reference.startswith(" ") for reference in references]
    if 2 * sum(spaced) <= len(spaced) or any(text.startswith(" ") for text in texts):
        return add_missing_spaces(prompts, texts)
    pairs = zip(spaced, texts, strict=True)
    return [" " * (space and text[:1].isalnum()) + text for space, text in pairs]
