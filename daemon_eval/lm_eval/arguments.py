"""Translating lm-eval's arguments into SPECs and settings."""

from collections.abc import Mapping
from typing import Any

from daemon_eval.lm_eval.generation_config import NEUTRAL
from daemon_eval.runtime.presets import GREEDY_DECODER, PLAIN_SAMPLER, TRUNCATING_DECODERS
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec


def with_options(spec: str, options: Mapping[str, object]) -> str:
    """Add options, whose names may have underscores for hyphens, to a SPEC."""
    parsed = Spec.parse(spec)
    added = {name.replace("_", "-"): value for name, value in options.items()}
    return str(Spec(parsed.name, {**parsed.options, **added}))


def task_decoder(arguments: Mapping[str, Any]) -> str:
    """Return the SPEC of the decoder that a task's own generation arguments describe."""
    if not arguments["do_sample"]:
        return GREEDY_DECODER
    handled = {"do_sample", "temperature", "until", "max_gen_toks"}
    active = [k for k, value in arguments.items() if k not in handled and value != NEUTRAL.get(k)]
    if len(active) > 1 or not set(active) <= TRUNCATING_DECODERS.keys():
        raise UserError(
            f"No decoder matches the task's {', '.join(active)}. Name one with decoder=."
        )
    name, option = TRUNCATING_DECODERS[active[0]] if active else (PLAIN_SAMPLER, "")
    options = {option: arguments[active[0]]} if active else {}
    return str(Spec(name, {**options, "temperature": arguments.get("temperature", 1.0)}))


def merge_template_options(*given: object, enable_thinking: bool | None) -> dict[str, Any]:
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
