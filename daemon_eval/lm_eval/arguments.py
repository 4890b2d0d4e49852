"""Translating lm-eval's arguments into SPECs and settings."""

from collections.abc import Mapping
from typing import Any

from daemon_eval.lm_eval.generation_config import NEUTRAL
from daemon_eval.runtime.presets import (
    GREEDY_DECODER,
    PENALTY_OPTIONS,
    PLAIN_SAMPLER,
    TRUNCATION_OPTIONS,
)
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec


def with_options(spec: str, options: Mapping[str, object]) -> str:
    """Add options, whose names may have underscores for hyphens, to a SPEC."""
    parsed = Spec.parse(spec)
    added = {name.replace("_", "-"): value for name, value in options.items()}
    return str(Spec(parsed.name, {**parsed.options, **added}))


def task_decoder(arguments: Mapping[str, Any]) -> str:
    """Return the SPEC of the decoder that a task's own generation arguments describe."""
    handled = {"do_sample", "temperature", "until", "max_gen_toks"}
    active = [k for k, value in arguments.items() if k not in handled and value != NEUTRAL.get(k)]
    samples = arguments["do_sample"]
    known = PENALTY_OPTIONS | (TRUNCATION_OPTIONS if samples else {})
    if samples and (others := [name for name in active if name not in known]):
        raise UserError(
            f"No decoder matches the task's {', '.join(others)}. Name one with decoder=."
        )
    options = {known[name]: arguments[name] for name in active if name in known}
    if not (samples or options):
        return GREEDY_DECODER
    temperature = arguments.get("temperature", 1.0) if samples else 0.0
    return with_options(PLAIN_SAMPLER, {**options, "temperature": temperature})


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
