"""`fit`: one decoder, fitted and saved."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.context import Context
from daemon_eval.corpus.prompts import read_prompts
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.example import Example, numbered
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.saved_fit import SavedFit
from daemon_eval.harness.settings import OF_THE_TABLE, Settings, complete, refuse
from daemon_eval.harness.setup import open_context, read_split, with_rules
from daemon_eval.work import write_atomically

_DRAWS_OF_PROMPTS = 128


def fit(
    decoder: Any = "daemon",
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
    out, settings["out"] = settings["out"], None
    context = open_context(settings)
    contestant = Contestant.enter(decoder, context)
    if not contestant.needs_fit:
        raise UserError(f"{contestant.name} has nothing to fit. Try --decoder daemon.")
    if out is not None:
        _check_writable(Path(out))
    if prompts is None:
        context, split = read_split(context, settings, fit=True, evaluate=False)
        examples, remarks = split.fit, split.remarks
    else:
        context = with_rules(context, settings, pairs=True)
        examples, remarks = _without_references(prompts, settings, context), []
    contestant.check(context)
    saved = contestant.fit(examples, context)
    saved = replace(saved, fit=replace(saved.fit, notes=[*saved.fit.notes, *remarks]))
    if out is not None:
        saved.save(out)
    return saved


def _without_references(
    prompts: str | Path | Sequence[str], settings: Settings, context: Context
) -> list[Example]:
    for spec in context.constraints:
        if spec not in context.goals:
            raise UserError(
                f"{spec} has no target, and there is no human text to take one from. Give each "
                "--constrain a goal, as in seq-rep-4:at-most=0.2, or use --data."
            )
    if isinstance(prompts, str | Path):
        prompts = read_prompts(Path(prompts).expanduser(), settings["encoding"] or "utf-8")
    if not all(isinstance(each, str) for each in prompts):
        raise UserError("The prompts must be texts.")
    # In the order of their hashes, so that a few of many come from the whole file.
    distinct = sorted({each for each in prompts if each.strip()}, key=digest)
    if not distinct:
        raise UserError("There are no prompts to fit on.")
    chosen = list(islice(cycle(distinct), settings["fit_size"] or _DRAWS_OF_PROMPTS))
    context.backend.check_length(chosen, context.request)
    return numbered(Example(each, "", digest(each)) for each in chosen)


def _check_writable(path: Path) -> None:
    """Before the fit, not after it."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give --out a file name, such as mu.json.")
    probe = path.with_name(f".{path.name}.probe")
    write_atomically(probe, "")
    probe.unlink()
