"""Taking the answers out of generated texts, as other tools save them."""

from collections.abc import Sequence

from daemon_eval.api.reasoning import answer_of
from daemon_eval.corpus.echo import without_echoes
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
    rests = [None] * len(bare) if echo is False else without_echoes(prompts, bare)
    echoed, filled = sum(rest is not None for rest in rests), sum(map(bool, bare))
    if echoed and (echo or echoed >= _NEARLY_ALL * filled):
        bare = [text if rest is None else rest for text, rest in zip(bare, rests, strict=True)]
        notes.append(f"{echoed} of {len(bare)} texts start with their prompt, which was left out.")
    elif 2 * echoed > filled:
        raise UserError(
            f"In {source}, {echoed} of {len(bare)} texts start with their prompt. Give --echo if "
            "a tool put it there, or --no-echo if the model wrote it."
        )
    answers, remarks = _without_reasoning(bare)
    return answers, notes + remarks


def _without_reasoning(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    answers = list(map(answer_of, texts))
    # Where the template opens the reasoning, a text with no mark at all has never ended it.
    only_closed = sum(
        answer not in (None, text) and not text.lstrip().startswith(("<", "["))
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
