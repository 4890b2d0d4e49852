"""lm-eval's arguments, in our terms."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.lm_eval.generation_config import NEUTRAL
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec

# The decoder for each of transformers' truncations, and its name for the value.
_TRUNCATIONS = {
    "top_k": ("top-k", "k"),
    "top_p": ("nucleus", "p"),
    "typical_p": ("typical", "mass"),
    "min_p": ("min-p", "p"),
}


def with_options(spec: str, options: Mapping[str, object]) -> str:
    parsed = Spec.parse(spec)
    return str(
        Spec(
            parsed.name, {**parsed.options, **{k.replace("_", "-"): v for k, v in options.items()}}
        )
    )


def task_decoder(arguments: Mapping[str, Any]) -> str:
    """The decoder that a task's own generation arguments describe."""
    if not arguments["do_sample"]:
        return "greedy"
    handled = {"do_sample", "temperature", "until", "max_gen_toks"}
    active = [k for k, value in arguments.items() if k not in handled and value != NEUTRAL.get(k)]
    if len(active) > 1 or not set(active) <= _TRUNCATIONS.keys():
        raise UserError(
            f"No decoder matches the task's {', '.join(active)}. Name one with decoder=."
        )
    name, option = _TRUNCATIONS[active[0]] if active else ("sample", "")
    options = {option: arguments[active[0]]} if active else {}
    return str(Spec(name, {**options, "temperature": arguments.get("temperature", 1.0)}))


def merged_template_options(*given: object, enable_thinking: bool | None) -> dict[str, Any]:
    """Merge the options that were given under lm-eval's names and under ours."""
    merged: dict[str, Any] = {}
    for options in filter(None, given):
        if not isinstance(options, Mapping):
            raise UserError(
                f"The chat template's options are {options!r}, which is no mapping. Give "
                """--model_args as JSON: '{"pretrained": "ID", "chat_template_args": {...}}'."""
            )
        merged |= options
    return merged if enable_thinking is None else merged | {"enable_thinking": enable_thinking}


def before_answer(prompts: Sequence[str], context: RunContext) -> list[str]:
    """Give an empty reasoning to each prompt after which the chat template would have one.

    Otherwise an answer's log-likelihood would be that of starting to reason with it.
    """
    words, chat = context.model.tokenizer, replace(context.request, chat=True)
    if not (words.has_chat_template and words.reasons(chat)):
        return list(prompts)
    framed = words.decode(words.encode_prompt("Hello", chat))
    reasoning = words.decode(words.encode_pair("Hello", "", chat)[0]).removeprefix(framed)
    ending = framed.rpartition("Hello")[2]
    return [prompt + reasoning if prompt.endswith(ending) else prompt for prompt in prompts]


def fitting_in(prompt: str, context: RunContext) -> str:
    """Without its start if it is too long for the model, as lm-eval's own models have it."""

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
    if first == len(starts):  # no cut helps, and generating will say why
        return prompt
    return prompt[starts[first] :]
