"""Finding a finished run again from cheap facts, so that no heavy library is imported for it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import to_json, write_atomically


def remember(out: Path, key: str, own: Path, fits: Sequence[SavedFit], context: RunContext) -> None:
    """Record that the folder `own` holds the results which follow from the facts in `key`."""
    entry = {"run": own.name, "fits": fits, "fitted": _fitted(fits, context)}
    write_atomically(_path(out, key), to_json(entry))


def recall(out: Path, key: str, context: RunContext) -> Path | None:
    """Return the folder that was remembered for this key, if it still holds."""
    from pydantic import TypeAdapter

    # Whatever is missing or damaged here is put together again from the stored batches.
    with suppress(OSError, ValueError, LookupError, TypeError, UserError):
        entry = json.loads(_path(out, key).read_bytes())
        fits = TypeAdapter(list[SavedFit]).validate_python(entry["fits"])
        own: Path = out / "runs" / entry["run"]
        if entry["fitted"] == _fitted(fits, context) and (own / "report.html").exists():
            return own
    return None


def _fitted(fits: Sequence[SavedFit], context: RunContext) -> str:
    """A fitted decoder may depend on more than it did before its fit, which no key can foresee."""
    return digest(to_json([DecoderRun.of(fit, context).signature(context) for fit in fits]))


def _path(out: Path, key: str) -> Path:
    return out / "units" / "finished" / f"{key}.json"
