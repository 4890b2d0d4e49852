"""Finding a finished run again from cheap facts, so that no heavy library is imported for it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from daemon_eval.context import Context
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.results import Results
from daemon_eval.harness.saved_fit import SavedFit
from daemon_eval.storage import to_json, write_atomically


def remember(out: Path, key: str, own: Path, fits: Sequence[SavedFit], context: Context) -> None:
    """`own` is the folder of the results that follow from the facts hashed in `key`."""
    entry = {"run": own.name, "fits": fits, "fitted": _fitted(fits, context)}
    write_atomically(_path(out, key), to_json(entry))


def recall(out: Path, key: str, context: Context) -> tuple[Results, Path] | None:
    from pydantic import TypeAdapter

    # Whatever is missing or damaged here is put together again from the units.
    with suppress(OSError, ValueError, UserError):
        entry = json.loads(_path(out, key).read_bytes())
        fits = TypeAdapter(list[SavedFit]).validate_python(entry["fits"])
        own = out / "runs" / entry["run"]
        if entry["fitted"] == _fitted(fits, context) and (own / "report.html").exists():
            return Results.load(own), own
    return None


def _fitted(fits: Sequence[SavedFit], context: Context) -> str:
    """A fitted decoder may depend on more than it did before its fit, which no key can foresee."""
    return digest(to_json([Contestant.enter(fit, context).signature(context) for fit in fits]))


def _path(out: Path, key: str) -> Path:
    return out / "units" / "finished" / f"{key}.json"
