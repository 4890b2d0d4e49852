"""The settings that the commands take. Each is declared once, with its type, default and help."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import cleandoc
from itertools import starmap
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, TypedDict, cast, get_args, get_type_hints

from daemon_eval.runtime import presets
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.limits import LARGEST_COUNT, MOST_SEEDS
from daemon_eval.util.options import Option


@dataclass(frozen=True)
class Setting:
    """What the defaults, the flags and the API reference know of a setting, besides its type.

    Attributes:
        topic: The heading that `--help` lists it under.
        metavar: The word that stands for its value in `--help`.
        help: The explanation, for `--help` and for the API reference.
        default: Its value where neither the caller nor a preset gives one.
        flag: For a list, the name of the flag that adds one item.
        python: What the API reference adds to the explanation.
    """

    topic: str
    metavar: str
    help: str
    default: Any = None
    flag: str | None = None
    python: str = ""


# fmt: off
class Settings(TypedDict, total=False):
    """The keywords that `run` and the other commands' functions take.

    Each stands for the flag of the same name. Where a SPEC is expected, a plain function, a class
    or an instance will also do. In a list, the word `default` stands for the preset's own items.
    """

    preset: Annotated[str | None, Setting(
        "Setup", "NAME", "A named set of defaults, which the other settings override.")]
    plugins: Annotated[Sequence[str | Path], Setting(
        "Setup", "FILE.py", "Python files to load as plugins.", default=[], flag="plugin")]

    model: Annotated[Any, Setting(
        "Model", "ID", "The model that generates, as a Hugging Face id or a folder.",
        default="gpt2", python="A loaded model, or a (model, tokenizer) pair, will also do.")]
    backend: Annotated[Any, Setting(
        "Model", "SPEC", "The code that runs the model.", default=presets.LOCAL_BACKEND)]

    data: Annotated[Any, Setting(
        "Data", "SPEC|PATH", "The human text: documents, or pairs of a prompt and a reference.",
        default=presets.CORPUS, python="A list of documents or of pairs will also do.")]
    eval_data: Annotated[Any, Setting(
        "Data", "SPEC|PATH", "Other text to evaluate on, which leaves all the data for fitting.")]
    answers: Annotated[Any, Setting(
        "Data", "FILE", "Questions to measure accuracy on, in the columns prompt and answer.",
        python="A list of (prompt, answer) pairs will also do.")]
    where: Annotated[Mapping[str, Any] | Sequence[str] | None, Setting(
        "Data", "COLUMN=VALUE", "Keep the rows that have this value, or one of A,B, in a column.",
        flag="where", python="A mapping from columns to values or lists of them will also do.")]
    encoding: Annotated[str | None, Setting(
        "Data", "NAME", "The data files' encoding, such as cp1252. By default it is UTF-8.")]
    prompt_tokens: Annotated[int, Setting(
        "Data", "N", "The length of the prompts that are cut from documents.", default=32)]
    fit_size: Annotated[int | None, Setting(
        "Data", "N", "The number of fitting prompts. By default it is up to 128.")]
    eval_size: Annotated[int | None, Setting(
        "Data", "N", "The number of evaluation prompts. By default it is up to 128.")]

    decoders: Annotated[Sequence[Any], Setting(
        "Decoding", "SPEC", "The table's rows. The word `default` stands for the preset's.",
        default=presets.DECODERS, flag="decoder")]
    constraints: Annotated[Sequence[Any], Setting(
        "Decoding", "SPEC", "The metrics to fit. The word `default` stands for the paper's nine.",
        default=presets.CONSTRAINTS, flag="constrain")]
    max_new_tokens: Annotated[int, Setting(
        "Decoding", "N",
        "The length limit of generations and references. On pairs, the default suits the data.",
        default=64)]
    seed: Annotated[int, Setting(
        "Decoding", "N", "The seed of the sampling. It does not change the split.", default=0)]
    seeds: Annotated[int | Sequence[int], Setting(
        "Decoding", "N|A,B", "How many seeds to sample with, counting from the seed, or which.",
        default=1)]
    tune: Annotated[str | None, Setting(
        "Decoding", "[METRIC]",
        "Keep only each grid's best setting on the fitting prompts, as this metric judges it.")]

    chat: Annotated[bool | None, Setting(
        "Chat", "", "Whether to use the model's chat template. By default it is used for pairs.")]
    system: Annotated[str | None, Setting("Chat", "TEXT", "A chat model's system prompt.")]
    template_options: Annotated[Mapping[str, Any] | None, Setting(
        "Chat", "KEY=VALUE", "The chat template's variables.", flag="template-option")]

    metrics: Annotated[Sequence[Any], Setting(
        "Scoring", "SPEC", "The table's columns. `default` and `profile` each stand for a list.",
        default=presets.METRICS, flag="metric")]
    tokenizer: Annotated[str | None, Setting(
        "Scoring", "ID", "The model whose tokens count lengths.",
        python="In a run, it is by default the one that generates.")]
    evaluator: Annotated[str | None, Setting(
        "Scoring", "ID", "The language model of metrics such as exp-entropy.",
        python="A model that the metric's SPEC names takes its place.")]
    encoder: Annotated[str | None, Setting(
        "Scoring", "ID", "The sentence encoder of metrics such as coherence.",
        python="A model that the metric's SPEC names takes its place.")]
    featurisers: Annotated[Sequence[str], Setting(
        "Scoring", "ID", "The models whose states metrics such as mmd compare.", default=[],
        flag="featuriser", python="Models that the metric's SPEC names take their place.")]

    workers: Annotated[int | None, Setting(
        "Workers", "N", "Spread the work over this many GPUs or processes, through Ray.")]
    ray: Annotated[str | None, Setting(
        "Workers", "ADDRESS", "Spread the work over the Ray cluster at this address.")]

    out: Annotated[str | Path | None, Setting(
        "Output", "DIR", "The folder to keep the work in, and to resume it from.",
        python="For `fit`, it is the file to save the fit in.")]
    progress: Annotated[bool, Setting(
        "Output", "", "Whether to show progress bars.", default=True)]
# fmt: on


TYPES = get_type_hints(Settings)
DECLARED: dict[str, Setting] = {
    name: get_args(hint)[1] for name, hint in get_type_hints(Settings, include_extras=True).items()
}
DEFAULTS = cast(Settings, {name: setting.default for name, setting in DECLARED.items()})

TABLE_SETTINGS = ("decoders", "metrics", "seeds", "tune", "answers")
CORPUS_SETTINGS = (
    *("data", "eval_data", "where"),
    *("fit_size", "eval_size", "prompt_tokens", "encoding"),
)
# Texts that exist already have no use for these.
RUN_SETTINGS = ("decoders", "constraints", "seed", "seeds", "tune", "answers", *CORPUS_SETTINGS)


def _documented(name: str, setting: Setting) -> str:
    """Return a setting's entry in the docstring of `Settings`."""
    kind = re.sub(r"<class '|'>|\w+\.", "", str(TYPES[name]))
    default = "" if setting.default is None else f"The default is `{setting.default!r}`."
    sentences = filter(None, [setting.help, setting.python, default])
    return f"    {name} ({kind}): {' '.join(sentences)}"


Settings.__doc__ = "\n".join(
    [cleandoc(Settings.__doc__ or ""), "", "Attributes:", *starmap(_documented, DECLARED.items())]
)


def check_types(written: dict[str, Any], source: str) -> dict[str, Any]:
    """Check and convert settings from a file, where a lone name may stand for a list of one."""
    for name, value in written.items():
        if name not in TYPES:
            raise unknown(f"setting in {source},", name, TYPES)
        option = Option(name, TYPES[name], None)
        if not (isinstance(value, str) and option.takes([value])):
            written[name] = option.convert(value, source)
    return written


def merge_stored(stored: Sequence[Mapping[str, Any]], given: Settings) -> Any:
    """Merge the settings that several files store. Where they differ, the caller must choose."""
    found: dict[str, Any] = {}
    for name, value in (item for each in stored for item in each.items()):
        if value and name not in given and found.setdefault(name, value) != value:
            raise UserError(
                f"The files differ in {name}: {found[name]} and {value}. Choose one with its "
                "flag, or score them one at a time."
            )
    return found


def refuse(command: str, given: Settings, unused: Collection[str]) -> None:
    """Raise `UserError` if the caller gave a setting that the command does not use."""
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
    if preset not in presets.PRESETS:
        raise unknown("preset", preset, presets.PRESETS)
    base: dict[str, Any] = {**DEFAULTS, **presets.PRESETS[preset]}
    settings = {**base, **given}
    for name in ("decoders", "metrics", "constraints", "plugins", "featurisers"):
        words = {"default": base[name]}
        words |= {"profile": presets.PROFILE} if name in ("metrics", "constraints") else {}
        settings[name] = [
            x
            for item in as_list(settings[name])
            for x in (words.get(item, [item]) if isinstance(item, str) else [item])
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
    return cast(Settings, settings)


def named_constraints(given: Settings) -> list[Any]:
    """Return the constraints that the caller spelled out, which the word `default` does not do."""
    named = as_list(given.get("constraints", []))
    return [each for each in named if each not in ("default", "profile")]


def as_list(value: Any) -> list[Any]:
    """Return a setting's items, where one item may stand for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _template_options(given: object) -> dict[str, Any]:
    """Return the chat template's variables as plain data, since they are stored and compared."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(name, str) for name in given):
        with suppress(TypeError, ValueError):
            return dict(json.loads(json.dumps(dict(given), sort_keys=True, allow_nan=False)))
    raise UserError(
        f"template_options is {given!r}. Give a mapping from names to texts, numbers or "
        "booleans, such as {'enable_thinking': True}."
    )
