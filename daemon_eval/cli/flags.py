"""The flags that several commands share. Most are made from the setting of the same name."""

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from daemon_eval.cli.parsing import Flag
from daemon_eval.harness.settings import DECLARED, TYPES
from daemon_eval.runtime.presets import PRESETS, VERDICT
from daemon_eval.runtime.registry import Registry

CHAT = ["chat", "system", "template_options"]
GENERATING = ["plugins", "model", "backend", "max_new_tokens", "seed", *CHAT, "progress"]
SCORING_MODELS = ["tokenizer", "evaluator", "encoder"]
WORKERS = ["workers", "ray"]
DATA = ["data", "eval_data", "where", "encoding", "prompt_tokens", "fit_size", "eval_size"]
FITTING = ["preset", "constraints", *GENERATING, *DATA, *SCORING_MODELS, *WORKERS]

# The shell completes such a value as a file's name. The command's function checks the file.
PATH = click.Path(readable=False)

option = partial(click.option, cls=Flag)
as_json = option("--json", "as_json", topic="Output", is_flag=True, help="Print JSON.")


def complete_names(*kinds: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Return a function that completes the names of the installed plugins of these kinds."""

    def complete(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
        entries = Registry().entries
        names = {name.partition("{")[0] for kind in kinds for name in entries[kind]}
        return sorted(name for name in names if name.startswith(start))

    return complete


def _seeds(text: str | int) -> int | list[int]:
    seeds = str(text)
    return [int(seed) for seed in seeds.strip("[]").split(",")] if "," in seeds else int(seeds)


def _template_options(_: click.Context, __: click.Parameter, given: Sequence[str]) -> object:
    """Read KEY=VALUE pairs. A value that reads as JSON has that type, and any other is text."""
    options = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, as in enable_thinking=true")
        is_boolean = value.lower() in ("true", "false")
        try:
            options[name] = json.loads(value.lower() if is_boolean else value)
        except ValueError:
            options[name] = value
    return options


def _hide_download_bars(_: click.Context, __: click.Parameter, progress: bool) -> bool:
    if not progress:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    return progress


# These are the options of click that do not follow from a setting's declaration.
_PARSING: dict[str, dict[str, Any]] = {
    "preset": {"type": click.Choice(list(PRESETS)), "metavar": "|".join(PRESETS)},
    "seeds": {"type": _seeds},
    "template_options": {"callback": _template_options},
    "progress": {"callback": _hide_download_bars, "default": True},
    "tune": {
        "is_flag": False,
        "flag_value": VERDICT,
        "help": f"{DECLARED['tune'].help} Given alone, it uses the verdict's rule.",
        "shell_complete": complete_names("metric"),
    },
    "backend": {"shell_complete": complete_names("backend")},
    "decoders": {"shell_complete": complete_names("decoder")},
    "metrics": {"shell_complete": complete_names("metric")},
    "constraints": {"shell_complete": complete_names("metric")},
    **{
        name: {"type": PATH} for name in ("plugins", "model", "data", "eval_data", "answers", "out")
    },
}


def setting[Function: Callable[..., Any]](
    name: str, **overrides: Any
) -> Callable[[Function], Function]:
    """Add a setting's flag to a command. The keywords override the options of click."""
    declared = DECLARED[name]
    flag = declared.flag or name.replace("_", "-")
    options: dict[str, Any] = {"topic": declared.topic, "help": declared.help}
    if is_switch := TYPES[name] in (bool, bool | None):
        flag = f"{flag}/--no-{flag}"
    elif declared.flag:
        options |= {"multiple": True, "help": f"{declared.help} Give it once for each."}
    elif declared.default is not None:
        options |= {"default": declared.default, "show_default": True}
    if not is_switch:
        is_number = TYPES[name] in (int, int | None)
        options |= {"metavar": declared.metavar, "type": int if is_number else str}
    return option(f"--{flag}", name, **options | _PARSING.get(name, {}) | overrides)


def settings[Function: Callable[..., Any]](*names: str) -> Callable[[Function], Function]:
    """Add several settings' flags to a command, in the order in which they are declared."""

    def add_flags(function: Function) -> Function:
        for name in sorted(names, key=list(DECLARED).index, reverse=True):
            function = setting(name)(function)
        return function

    return add_flags


def decoder[Function: Callable[..., Any]](
    default: str, help: str
) -> Callable[[Function], Function]:
    """Add the flag `--decoder` to a command that takes only one."""
    return option(
        "--decoder",
        topic="Decoding",
        metavar="SPEC",
        default=default,
        show_default=True,
        shell_complete=complete_names("decoder"),
        help=help,
    )
