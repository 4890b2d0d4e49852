"""The settings that every command takes, their defaults, and the presets."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict, get_type_hints

from daemon_eval.runtime.presets import (
    CONSTRAINTS,
    CORPUS,
    DECODERS,
    LOCAL_BACKEND,
    METRICS,
    PRESETS,
)
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.limits import LARGEST_COUNT, MOST_SEEDS
from daemon_eval.util.options import Option


class Settings(TypedDict, total=False):
    """Where a SPEC is expected, a plain function, a class or an instance will also do."""

    preset: str | None
    model: Any  # a hub id, a folder, a loaded model, or (model, tokenizer)
    backend: Any
    tokenizer: str | None  # counts the lengths; by default the model's
    evaluator: str | None  # exp-entropy's model, where its SPEC names none
    encoder: str | None  # coherence's, likewise
    data: Any  # a SPEC, a path, or a list of documents or of (prompt, reference) pairs
    eval_data: Any
    encoding: str | None  # of data files; by default UTF-8
    decoders: Sequence[Any]
    metrics: Sequence[Any]
    constraints: Sequence[Any]
    plugins: Sequence[str | Path]
    prompt_tokens: int
    max_new_tokens: int
    fit_size: int | None  # None takes what there is, up to 128
    eval_size: int | None
    chat: bool | None  # None uses the model's chat template, if it has one, for pairs
    system: str | None
    template_options: Mapping[str, Any] | None  # the chat template's variables
    seed: int
    seeds: int | Sequence[int]  # how many to sample with, counting from `seed`; or which
    tune: str | None  # the metric by which each grid is narrowed to one row
    out: str | Path | None
    progress: bool
    workers: int | None  # processes to spread the work over, through Ray
    ray: str | None  # the address of a Ray cluster


OF_THE_TABLE = ("decoders", "metrics", "seeds", "tune")
OF_THE_CORPUS = ("data", "eval_data", "fit_size", "eval_size", "prompt_tokens", "encoding")

DEFAULTS: Settings = {
    "preset": None,
    "model": "gpt2",
    "backend": LOCAL_BACKEND,
    "tokenizer": None,
    "evaluator": None,
    "encoder": None,
    "data": CORPUS,
    "eval_data": None,
    "encoding": None,
    "decoders": DECODERS,
    "metrics": METRICS,
    "constraints": CONSTRAINTS,
    "plugins": [],
    "prompt_tokens": 32,
    "max_new_tokens": 64,
    "fit_size": None,
    "eval_size": None,
    "chat": None,
    "system": None,
    "template_options": None,
    "seed": 0,
    "seeds": 1,
    "tune": None,
    "out": None,
    "progress": True,
    "workers": None,
    "ray": None,
}


def check_types(written: dict[str, Any], source: str) -> dict[str, Any]:
    """For settings read from a file, where a lone name may stand for a list of one."""
    kinds = get_type_hints(Settings)
    for name, value in written.items():
        if name not in kinds:
            raise unknown(f"setting in {source},", name, kinds)
        option = Option(name, kinds[name], None)
        if not (isinstance(value, str) and option.takes([value])):
            written[name] = option.convert(value, source)
    return written


def agreed(stored: Sequence[Mapping[str, Any]], given: Settings) -> Any:
    """What several files say of their scoring. Where they differ, the caller must choose."""
    found: dict[str, Any] = {}
    for name, value in (item for each in stored for item in each.items()):
        if value and name not in given and found.setdefault(name, value) != value:
            raise UserError(
                f"The files differ in {name}: {found[name]} and {value}. Choose one with its "
                "flag, or score them one at a time."
            )
    return found


def refuse(command: str, given: Settings, unused: Collection[str]) -> None:
    for name in sorted(given.keys() & set(unused)):
        hint = (
            " It takes one decoder, as decoder=."
            if name == "decoders" and command != "score"
            else ""
        )
        raise UserError(f"{command} has no use for {name}=. Leave it out.{hint}")


def complete(given: Settings) -> Settings:
    """Fill in the preset and the defaults. In a list, the word `default` stands for theirs."""
    for name in given.keys() - DEFAULTS.keys():
        raise unknown("setting", name, DEFAULTS)
    preset = given.get("preset") or "quick"
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    base: dict[str, Any] = {**DEFAULTS, **PRESETS[preset]}
    settings: Any = {**base, **given}
    for name in ("decoders", "metrics", "constraints", "plugins"):
        items = settings[name] if isinstance(settings[name], list | tuple) else [settings[name]]
        settings[name] = [
            x for item in items for x in (base[name] if item == "default" else [item])
        ]
    for name in ("prompt_tokens", "max_new_tokens", "fit_size", "eval_size", "workers"):
        value = settings[name]
        if value is None and DEFAULTS.get(name) is None:
            continue
        if not (isinstance(value, Integral) and 1 <= int(value) <= LARGEST_COUNT):
            raise UserError(
                f"--{name.replace('_', '-')} is {value!r}. "
                f"Give a whole number from 1 to {LARGEST_COUNT:,}."
            )
        settings[name] = int(value)
    if isinstance(settings["seeds"], int) and settings["seeds"] > MOST_SEEDS:
        raise UserError(
            f"--seeds {settings['seeds']} asks for that many seeds, and the limit is "
            f"{MOST_SEEDS:,}. To sample with one seed of that value, write --seed."
        )
    settings["template_options"] = _template_options(settings["template_options"])
    completed: Settings = settings
    return completed


def _template_options(given: object) -> dict[str, Any]:
    """They are stored and compared, so they must be plain data."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(name, str) for name in given):
        with suppress(TypeError, ValueError):
            return dict(json.loads(json.dumps(dict(given), sort_keys=True, allow_nan=False)))
    raise UserError(
        f"template_options is {given!r}. Give a mapping from names to texts, numbers or "
        "booleans, such as {'enable_thinking': True}."
    )


def named_constraints(given: Settings) -> list[Any]:
    """Those that the caller spelled out, which the word `default` does not do."""
    named = given.get("constraints", [])
    return [x for x in (named if isinstance(named, list | tuple) else [named]) if x != "default"]
