"""Telling a reasoning model's answer from the reasoning that comes before it."""

import re

# The marks that open and close the reasoning, in each family's spelling.
_MARKS = (
    ("<think>", "</think>"),  # DeepSeek R1, Qwen3, SmolLM3, GLM
    ("<thinking>", "</thinking>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),  # Magistral
    ("<|channel>thought", "<channel|>"),  # Gemma 4
    ("<|channel|>analysis", "<|channel|>final<|message|>"),  # gpt-oss
)
_OPENING = re.compile(r"\s*(?:{})".format("|".join(re.escape(mark) for mark, _ in _MARKS)))
_CLOSING = re.compile("|".join(re.escape(mark) for _, mark in _MARKS))


def answer_of(text: str, opened: bool = False) -> str | None:
    """Return the text without its reasoning, or None if the reasoning never ends.

    `opened` says that the prompt has opened the reasoning already, as some chat templates do.
    """
    if closing := _CLOSING.search(text):
        opening = next(mark for mark, end in _MARKS if end == closing[0])
        # A pair of marks further into a text is part of what the text talks about.
        if opened or _OPENING.match(text) or opening not in text[: closing.start()]:
            return text[closing.end() :].lstrip()
    return None if opened or _OPENING.match(text) else text
