"""lm-eval's arguments, in our terms."""

import warnings
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from daemon_eval.context import Context
from daemon_eval.errors import UserError
from daemon_eval.spec import Spec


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
    rules = {"top_k": ("top-k", "k"), "top_p": ("nucleus", "p"), "typical_p": ("typical", "mass")}
    neutral = {"top_k": 0, "top_p": 1, "typical_p": 1, "repetition_penalty": 1, "num_beams": 1}
    handled = {"do_sample", "temperature", "until", "max_gen_toks"}
    active = [k for k, value in arguments.items() if k not in handled and value != neutral.get(k)]
    if len(active) > 1 or not set(active) <= rules.keys():
        raise UserError(
            f"No decoder matches the task's {', '.join(active)}. Name one with decoder=."
        )
    name, option = rules[active[0]] if active else ("sample", "")
    options = {option: arguments[active[0]]} if active else {}
    return str(Spec(name, {**options, "temperature": arguments.get("temperature", 1.0)}))


def fitting_in(prompt: str, context: Context) -> str:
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
    warnings.warn("Prompts that are too long for the model lose their start.", stacklevel=1)
    return prompt[starts[first] :]
