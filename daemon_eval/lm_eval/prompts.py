"""Adjusting lm-eval's prompts to the model that will read them."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError


def with_empty_reasoning(prompts: Sequence[str], context: RunContext) -> list[str]:
    """Give an empty reasoning to each prompt after which the chat template would have one.

    Otherwise an answer's log-likelihood would be that of starting to reason with it.
    """
    tokenizer, chat = context.model.tokenizer, replace(context.request, chat=True)
    if not (tokenizer.has_chat_template and tokenizer.reasons(chat)):
        return list(prompts)
    framed = tokenizer.decode(tokenizer.encode_prompt("Hello", chat))
    reasoning = tokenizer.decode(tokenizer.encode_pair("Hello", "", chat)[0]).removeprefix(framed)
    ending = framed.rpartition("Hello")[2]
    return [prompt + reasoning if prompt.endswith(ending) else prompt for prompt in prompts]


def truncate_to_fit(prompt: str, context: RunContext) -> str:
    """Cut the start off a prompt that is too long for the model, as lm-eval's own models do."""

    def fits(start: int) -> bool:
        try:
            context.backend.check_length([prompt[start:]], context.request)
        except UserError:
            return False
        return True

    if fits(0):
        return prompt
    # The backend is asked, since a server's context may be shorter than the model's.
    starts = [start for start, _ in context.tokenizer.spans([prompt])[0]]
    first = bisect_left(starts, True, key=fits)
    if first == len(starts):  # No cut helps, and generating will say why.
        return prompt
    return prompt[starts[first] :]
