"""`fit`: one decoder, fitted and saved."""

import shutil
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.api.example import Example, numbered
from daemon_eval.corpus.prompts import read_prompts
from daemon_eval.corpus.split import skipped_note
from daemon_eval.corpus.tidy import tidy
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.loading import open_context, read_split, with_rules
from daemon_eval.harness.settings import OF_THE_TABLE, Settings, complete, named_constraints, refuse
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import FITTED_DECODER
from daemon_eval.util.code_hash import hash_file
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.limits import check_prompt
from daemon_eval.util.storage import check_output, is_stream, to_json, write_atomically

_DRAWS_OF_PROMPTS = 128


def fit(
    decoder: Any = FITTED_DECODER,
    prompts: str | Path | Sequence[str] | None = None,
    **given: Unpack[Settings],
) -> SavedFit:
    """Fit a decoder to human text. `out` names a file to save the fit in.

    Where every constraint has a goal, `prompts` (a list, or a file) can stand in for the data.
    """
    refuse("fit", given, OF_THE_TABLE)
    if prompts is not None:
        refuse("fit with prompts", given, ("data", "eval_data", "eval_size", "prompt_tokens"))
    settings = complete(given)
    out = None if settings["out"] is None else Path(settings["out"]).expanduser()
    if out:
        check_output(out)
    # Only a file has room beside it, for stored work and an earlier fit. A link's are its target's.
    file = None if out is None or is_stream(out) else out.resolve() if out.is_symlink() else out
    if file:
        _check_writable(file)
    # Stored work is known by a hash of its makers, which an object of the caller's may not have.
    resumes = isinstance(decoder, str) and isinstance(settings["backend"], str)
    settings["out"] = _workplace(file) if file and resumes else None
    context = open_context(settings, named=named_constraints(given))
    decoder_run = DecoderRun.of(decoder, context)
    if not decoder_run.needs_fit:
        raise UserError(f"{decoder_run.name} has nothing to fit. Try --decoder {FITTED_DECODER}.")
    if prompts is None:
        context, split = read_split(context, settings, fit=True, evaluate=False)
        examples, remarks = split.fit, split.remarks
    else:
        context = with_rules(context, settings, pairs=True)
        examples, remarks = _without_references(prompts, settings, context)
    decoder_run.check(context)
    with context.cache.executor:
        saved = decoder_run.make_fit(examples, context)
    saved = replace(saved, fit=replace(saved.fit, notes=[*saved.fit.notes, *remarks]))
    if file:
        _keep_earlier(file, saved)
        saved.save(file)
        shutil.rmtree(_workplace(file), ignore_errors=True)
    elif out:
        saved.save(out)
    return saved


def _without_references(
    prompts: str | Path | Sequence[str], settings: Settings, context: RunContext
) -> tuple[list[Example], list[str]]:
    """The examples, and a note of what was skipped."""
    for spec in context.constraints.specs:
        if spec not in context.constraints.goals:
            raise UserError(
                f"{spec} has no target, and there is no human text to take one from. Give each "
                "--constrain a goal, as in seq-rep-4:at-most=0.2, or use --data."
            )
    if isinstance(prompts, str | Path):
        prompts = read_prompts(Path(prompts).expanduser(), settings["encoding"] or "utf-8")
    if not all(isinstance(each, str) for each in prompts):
        raise UserError("The prompts must be texts.")
    texts = [tidy(each) for each in prompts if each.strip()]
    for text in texts:
        check_prompt(text)
    # In the order of their hashes, so that a few of many come from the whole file.
    distinct = sorted(set(texts), key=digest)
    if not distinct:
        raise UserError("There are no prompts to fit on.")
    # Copies side by side, so that every nth of them is a fair sample.
    chosen = sorted(islice(cycle(distinct), settings["fit_size"] or _DRAWS_OF_PROMPTS), key=digest)
    context.backend.check_length(chosen, context.request)
    skipped = {"empty": len(prompts) - len(texts), "duplicate": len(texts) - len(distinct)}
    return numbered(Example(each, "", digest(each)) for each in chosen), skipped_note(skipped)


def _workplace(out: Path) -> Path:
    """Hidden, so that it is not read as data if it lies in a corpus's folder."""
    return out.with_name(f".{out.name}.unfinished")


def _check_writable(out: Path) -> None:
    """Before the fit, not after it."""
    probe = out.with_name(f".{out.name}.probe")
    write_atomically(probe, "")
    probe.unlink(missing_ok=True)


def _keep_earlier(out: Path, new: SavedFit) -> None:
    """Whatever is at `out`, unless it is this very fit."""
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
