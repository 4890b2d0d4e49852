"""`fit`: one decoder, fitted and saved."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.errors import UserError
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.saved_fit import SavedFit
from daemon_eval.harness.settings import OF_THE_TABLE, Settings, complete, refuse
from daemon_eval.harness.setup import open_context, read_split
from daemon_eval.work import write_atomically


def fit(decoder: Any = "daemon", **given: Unpack[Settings]) -> SavedFit:
    """Fit a decoder to human text. `out` names a file to save the fit in."""
    refuse("fit", given, OF_THE_TABLE)
    settings = complete(given)
    out, settings["out"] = settings["out"], None
    context = open_context(settings)
    contestant = Contestant.enter(decoder, context)
    if not contestant.needs_fit:
        raise UserError(f"{contestant.name} has nothing to fit. Try --decoder daemon.")
    if out is not None:
        _check_writable(Path(out))
    context, split = read_split(context, settings, fit=True, evaluate=False)
    contestant.check(context)
    saved = contestant.fit(split.fit, context)
    saved = replace(saved, fit=replace(saved.fit, notes=[*saved.fit.notes, *split.remarks]))
    if out is not None:
        saved.save(out)
    return saved


def _check_writable(path: Path) -> None:
    """Before the fit, not after it."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give --out a file name, such as mu.json.")
    probe = path.with_name(f".{path.name}.probe")
    write_atomically(probe, "")
    probe.unlink()
