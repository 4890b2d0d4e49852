"""`fit` fits one decoder to human text, and saves the fit."""

import shutil
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.api.conversation import opening
from daemon_eval.api.example import Example, numbered
from daemon_eval.corpus.messages import given_prompt
from daemon_eval.corpus.normalize import normalize_text
from daemon_eval.corpus.prompts import read_prompts
from daemon_eval.corpus.split import skipped_note
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.default_length import stated_length
from daemon_eval.harness.loading import conversation_notes, open_context, read_split, with_rules
from daemon_eval.harness.settings import (
    TABLE_SETTINGS,
    Settings,
    complete,
    named_constraints,
    refuse,
)
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import FITTED_DECODER
from daemon_eval.util.code_hash import hash_file
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.limits import check_prompt
from daemon_eval.util.storage import check_output, is_stream, to_json, write_atomically

_DEFAULT_PROMPT_COUNT = 128


def fit(
    decoder: Any = FITTED_DECODER,
    prompts: str | Path | Sequence[Any] | None = None,
    **given: Unpack[Settings],
) -> SavedFit:
    """Fit a decoder to human text, so that `run` and `generate` can use it without fitting again.

    Args:
        decoder: The decoder to fit, as a SPEC, a class or an instance.
        prompts: Prompts to fit on in place of `data`, as a list or as a file's path. Each is a text
            or a list of messages. Every constraint then needs a goal, since there is no human text
            to take a target from.
        **given: Any of the `Settings` but `decoders`, `metrics`, `seeds` and `tune`. Here `out`
            names the file to save the fit in. With it, the same call resumes a stopped fit.

    Raises:
        UserError: The decoder has nothing to fit, or the settings or the data cannot be used.
    """
    refuse("fit", given, TABLE_SETTINGS)
    if prompts is not None:
        unused = ("data", "eval_data", "eval_size", "prompt_tokens", "where")
        refuse("fit with prompts", given, unused)
    settings = complete(given)
    out = None if settings["out"] is None else Path(settings["out"]).expanduser()
    if out:
        check_output(out)
    file = _file_at(out)
    if file:
        _check_writable(file)
    # Stored work is known by a hash of its makers, which an object of the caller's may not have.
    resumes = isinstance(decoder, str) and isinstance(settings["backend"], str)
    settings["out"] = _work_folder(file) if file and resumes else None
    context = open_context(settings, named=named_constraints(given))
    decoder_run = DecoderRun.of(decoder, context)
    if not decoder_run.needs_fit:
        raise UserError(f"{decoder_run.name} has nothing to fit. Try --decoder {FITTED_DECODER}.")
    if prompts is None:
        context, split = read_split(
            context, settings, fit=True, evaluate=False, choose_length=stated_length(given) is None
        )
        examples, remarks = split.fit, split.remarks
    else:
        context = with_rules(context, settings, pairs=True)
        examples, remarks = _examples_from_prompts(prompts, settings, context)
    decoder_run.check(context)
    with context.cache.executor:
        saved = decoder_run.make_fit(examples, context)
    saved = replace(saved, fit=replace(saved.fit, notes=[*saved.fit.notes, *remarks]))
    if file:
        _back_up_earlier(file, saved)
        saved.save(file)
        shutil.rmtree(_work_folder(file), ignore_errors=True)
    elif out:
        saved.save(out)
    return saved


def _examples_from_prompts(
    prompts: str | Path | Sequence[Any], settings: Settings, context: RunContext
) -> tuple[list[Example], list[str]]:
    """Return examples that have no references, and a note of any prompts that were skipped."""
    for spec in context.constraints.specs:
        if spec not in context.constraints.goals:
            raise UserError(
                f"{spec} has no target, and there is no human text to take one from. Give each "
                "--constrain a goal, as in seq-rep-4:at-most=0.2, or use --data."
            )
    if isinstance(prompts, str | Path):
        prompts = read_prompts(Path(prompts).expanduser(), settings["encoding"] or "utf-8")
    prompts = [given_prompt(each, f"Prompt {at}") for at, each in enumerate(prompts)]
    texts = [normalize_text(each) for each in prompts if each.strip()]
    for text in texts:
        check_prompt(text)
    # Sorting by hash makes the first few prompts a fair sample of the whole file.
    distinct = sorted(set(texts), key=digest)
    if not distinct:
        raise UserError("There are no prompts to fit on.")
    # Sorting again puts a prompt's copies side by side, so every nth example is a fair sample.
    chosen = sorted(
        islice(cycle(distinct), settings["fit_size"] or _DEFAULT_PROMPT_COUNT), key=digest
    )
    context.backend.check_length(chosen, context.request)
    skipped = {"empty": len(prompts) - len(texts), "duplicate": len(texts) - len(distinct)}
    examples = numbered(Example(each, "", digest(opening(each))) for each in chosen)
    return examples, [*skipped_note(skipped), *conversation_notes(chosen, context.request)]


def _file_at(out: Path | None) -> Path | None:
    """Return the file beside which stored work and an earlier fit are kept. A stream has none."""
    if out is None or is_stream(out):
        return None
    return out.resolve() if out.is_symlink() else out


def _work_folder(out: Path) -> Path:
    """Name the folder for unfinished work. It is hidden, so that no corpus reads it as data."""
    return out.with_name(f".{out.name}.unfinished")


def _check_writable(out: Path) -> None:
    """Find out before the long work whether the fit can be saved."""
    probe = out.with_name(f".{out.name}.probe")
    write_atomically(probe, "")
    probe.unlink(missing_ok=True)


def _back_up_earlier(out: Path, new: SavedFit) -> None:
    """Rename the file that is at `out`, unless it holds this very fit."""
    if not out.is_file():
        return
    with suppress(UserError):
        if to_json(replace(SavedFit.load(out), seconds=new.seconds)) == to_json(new):
            return
    try:
        kept = out.replace(out.with_stem(f"{out.stem}.{hash_file(out)[:8]}"))
    except OSError as error:
        raise UserError(f"Cannot set the earlier {out} aside: {error.strerror}.") from error
    warnings.warn(f"The earlier {out} is kept as {kept}.", stacklevel=1)
