"""A run that has finished is printed again from its folder, with no heavy library imported.

This is the last of three caches in an output folder, and each saves other work:

- `BatchCache` keeps every batch, so a stopped or changed run computes only what is new.
- `read_split` keeps the split, so the examples are known without loading a tokenizer.
- `RunCache` keeps the way to the results, so no plugin is checked and no statistic is computed.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.results.folder import copy_to_top
from daemon_eval.results.results import RUN_FILES, Results
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import to_json, write_atomically


class RunCache:
    """The finished runs in an output folder. Each has a key, which is a hash of all its inputs."""

    def __init__(self, out: Path, context: RunContext) -> None:
        self._out, self._context = out, context
        self._key: str | None = None  # This key was looked up last, and gave `_found`.
        self._found: tuple[Results, Path] | None = None

    def has(self, key: str) -> bool:
        """Tell whether whole results are stored under the key."""
        if key != self._key:
            self._key, self._found = key, self._load(key)
        return self._found is not None

    def restore(self, key: str) -> Results | None:
        """Return the results that are stored under the key, and make them the folder's latest."""
        if not (self.has(key) and self._found):
            return None
        results, folder = self._found
        copy_to_top(self._out, folder, RUN_FILES)
        return results

    def remember(self, key: str, folder: Path, fits: Sequence[SavedFit]) -> None:
        """Record the results' folder, unless an input has changed since the run was looked up."""
        if key == self._key:
            entry = {"run": folder.name, "fits": fits, "fitted": self._hash_fitted(fits)}
            write_atomically(self._path(key), to_json(entry))

    def _load(self, key: str) -> tuple[Results, Path] | None:
        from pydantic import TypeAdapter

        # Whatever is missing or damaged here is put together again from the stored batches.
        with suppress(OSError, ValueError, LookupError, TypeError, UserError):
            entry = json.loads(self._path(key).read_bytes())
            fits = TypeAdapter(list[SavedFit]).validate_python(entry["fits"])
            folder = self._out / "runs" / entry["run"]
            if entry["fitted"] == self._hash_fitted(fits) and (folder / "report.html").exists():
                return Results.load(folder), folder
        return None

    def _hash_fitted(self, fits: Sequence[SavedFit]) -> str:
        """Hash what the decoders depend on once they are fitted, which the key cannot foresee."""
        context = self._context
        return digest(to_json([DecoderRun.of(fit, context).signature(context) for fit in fits]))

    def _path(self, key: str) -> Path:
        return self._out / "units" / "finished" / f"{key}.json"
