"""The flags that several commands share. Each one stands for the setting of the same name."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING, Any, cast

from daemon_eval.harness.settings import DEFAULTS, Settings
from daemon_eval.runtime.presets import PRESETS

if TYPE_CHECKING:
    from daemon_eval.results.results import Results


def _repeated(setting: str, metavar: str, text: str) -> dict[str, Any]:
    return {"dest": setting, "action": "append", "metavar": metavar, "help": f"{text}; repeatable"}


def _number(text: str) -> dict[str, Any]:
    return {"type": int, "metavar": "N", "help": text}


def _seeds(text: str) -> int | list[int]:
    return [int(seed) for seed in text.strip("[]").split(",")] if "," in text else int(text)


def _template_option(text: str) -> tuple[str, object]:
    """A value that reads as JSON has that type, and any other is text."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, as in enable_thinking=true")
    try:
        return name, json.loads(value.lower() if value.lower() in ("true", "false") else value)
    except ValueError:
        return name, value


_FLAGS: dict[str, dict[str, Any]] = {
    "preset": {"choices": list(PRESETS), "help": "settings that other flags override"},
    "model": {"metavar": "ID", "help": "a Hugging Face id or folder"},
    "backend": {"metavar": "SPEC", "help": "what runs the model"},
    "tokenizer": {"metavar": "ID", "help": "count lengths in this model's tokens"},
    "evaluator": {"metavar": "ID", "help": "the language model that scores exp-entropy"},
    "encoder": {"metavar": "ID", "help": "the sentence encoder that scores coherence"},
    "data": {
        "metavar": "SPEC|PATH",
        "help": "human text: documents, or prompt and reference pairs",
    },
    "eval-data": {"metavar": "SPEC|PATH", "help": "evaluate on this, and fit on all of --data"},
    "encoding": {"metavar": "NAME", "help": "of the data files, such as cp1252 (default: utf-8)"},
    "decoder": _repeated("decoders", "SPEC", "a row (`default`: the paper's)"),
    "metric": _repeated("metrics", "SPEC", "a column (`default`: the paper's)"),
    "constrain": _repeated("constraints", "SPEC", "a metric to fit (`default`: the paper's nine)"),
    "plugin": _repeated("plugins", "FILE.py", "load a plugin from a file"),
    "prompt-tokens": _number("the length of prompts cut from documents"),
    "max-new-tokens": _number("the length limit of generations and references"),
    "fit-size": _number("fitting prompts (default: up to 128)"),
    "eval-size": _number("evaluation prompts (default: up to 128)"),
    "chat": {"action": BooleanOptionalAction, "help": "use the chat template (default: for pairs)"},
    "system": {"metavar": "TEXT", "help": "a chat model's system prompt"},
    "template-option": {
        **_repeated("template_options", "KEY=VALUE", "a variable of the chat template"),
        "type": _template_option,
    },
    "seed": _number("changes the sampling, not the split"),
    "seeds": {"type": _seeds, "metavar": "N|A,B", "help": "sample with N seeds, or with these"},
    "tune": {
        "nargs": "?",
        "const": "delta-ref",
        "metavar": "METRIC",
        "help": "keep each grid's best setting on the fitting split, by Δref or METRIC",
    },
    "workers": _number("spread the work over this many GPUs or processes, through Ray"),
    "ray": {"metavar": "ADDRESS", "help": "spread the work over this Ray cluster"},
    "progress": {"action": BooleanOptionalAction, "help": "show progress bars"},
}
CHAT = ["chat", "system", "template-option"]
MODEL = ["model", "backend", "max-new-tokens", *CHAT, "seed", "plugin", "progress"]
JUDGES = ["tokenizer", "evaluator", "encoder"]
WORKERS = ["workers", "ray"]
FITTING = [
    "preset",
    "data",
    "encoding",
    "prompt-tokens",
    "fit-size",
    "constrain",
    *JUDGES,
    *WORKERS,
]


def add(parser: ArgumentParser, names: list[str]) -> None:
    for name, flag in _FLAGS.items():
        if name in names:
            default = DEFAULTS.get(name.replace("-", "_"))
            shown = f" (default: {default})" if type(default) in (str, int) else ""
            parser.add_argument(
                f"--{name}", default=SUPPRESS, **flag | {"help": flag["help"] + shown}
            )


def add_results(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", default=SUPPRESS, help="keep the work here, and resume from it"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, not tables")


def settings(arguments: Namespace) -> Settings:
    """Only those that were given."""
    given = {name: value for name, value in vars(arguments).items() if name in DEFAULTS}
    if "template_options" in given:
        given["template_options"] = dict(given["template_options"])
    return cast(Settings, given)


def show(results: "Results | list[Results]", arguments: Namespace) -> None:
    from daemon_eval.reporting.terminal import render

    each = results if isinstance(results, list) else [results]
    if not arguments.json:
        print("\n\n".join(render(one, colour=sys.stdout.isatty()) for one in each))
    elif isinstance(results, list):
        print(f"[{','.join(one.to_json() for one in each)}]")
    else:
        print(results.to_json())
