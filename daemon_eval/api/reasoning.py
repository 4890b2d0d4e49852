"""Telling a reasoning model's answer from the reasoning that comes before it."""

import re
from dataclasses import replace

from daemon_eval.api.request import Continuation

#: The key that `Continuation.details` has if reasoning was removed from before the answer.
FINISHED = "finished_reasoning"
#: The key that `Continuation.details` has if the model's reasoning never ended, so that the
#: continuation's text is empty.
UNFINISHED = "unfinished_reasoning"

FINAL_CHANNEL = "<|channel|>final<|message|>"  # gpt-oss writes this before each answer.
# These marks open and close the reasoning in each family of models.
_MARKS = (
    ("<think>", "</think>"),  # DeepSeek R1, Qwen3, SmolLM3, GLM
    ("<thinking>", "</thinking>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),  # Magistral
    ("<|channel>thought", "<channel|>"),  # Gemma 4
    ("<|channel|>analysis", FINAL_CHANNEL),  # gpt-oss
)
_OPENING = re.compile(r"\s*(?:{})".format("|".join(re.escape(mark) for mark, _ in _MARKS)))
_CLOSING = re.compile("|".join(re.escape(mark) for _, mark in _MARKS))


def answer_of(text: str, opened: bool = False) -> str | None:
    """Return a model's text without its reasoning, or None if the reasoning never ends.

    Args:
        text: All that the model wrote after the prompt.
        opened: Whether the prompt has opened the reasoning already, as some chat templates do.
            `Tokenizer.opens_reasoning` tells.
    """
    # This is gpt-oss's form once its special tokens have been dropped.
    if text.startswith("analysis") and "assistantfinal" in text:
        return text.partition("assistantfinal")[2].lstrip()
    if closing := _CLOSING.search(text):
        opening = next(mark for mark, end in _MARKS if end == closing[0])
        # A pair of marks further into a text is part of what the text talks about.
        if opened or _OPENING.match(text) or opening not in text[: closing.start()]:
            return text[closing.end() :].lstrip()
    return None if opened or _OPENING.match(text) else text


def reasoning_start(text: str) -> int | None:
    """Return where the first mark that opens reasoning stands, with any space before it."""
    return found.start() if (found := _OPENING.search(text)) else None


def awaited_mark(prompt: str) -> str | None:
    """Return the closing mark, if the prompt ends by opening the reasoning."""
    prompt = prompt.rstrip()
    return next((closing for opening, closing in _MARKS if prompt.endswith(opening)), None)


def empty_reasoning(prompt: str) -> str:
    """Return the empty reasoning that the prompt ends with, or "" if it has none."""
    found = re.search(rf"{_OPENING.pattern}\s*(?:{_CLOSING.pattern})\s*$", prompt)
    return found[0].lstrip() if found else ""


def has_reasoned(output: Continuation) -> bool:
    """Tell whether `answer_in` has removed reasoning from this continuation."""
    return FINISHED in output.details or UNFINISHED in output.details


def answer_in(output: Continuation, opened: bool = False) -> Continuation:
    """Return the answer alone, which is empty if the reasoning never ends.

    The token ids and probabilities are dropped, since they describe the whole text.
    """
    answer = output.text if has_reasoned(output) else answer_of(output.text, opened)
    if answer == output.text:
        return output
    return replace(
        output,
        text=answer or "",
        token_ids=None,
        logprob=None,
        proposal_logprob=None,
        log_ratio=None,
        details={**output.details, UNFINISHED if answer is None else FINISHED: True},
    )
