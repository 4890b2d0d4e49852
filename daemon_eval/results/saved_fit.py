"""A fit as a file, with the conditions under which it holds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daemon_eval.api.decoder import Fit
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import FORMAT, check_format, to_json, write_atomically


@dataclass(frozen=True)
class Conditions:
    model: str
    revision: str | None
    max_new_tokens: int
    stop_at_eos: bool
    chat: bool
    system: str | None
    tokenizer: str | None
    evaluator: str | None
    encoder: str | None
    # None in a fit from before there were any, when a template's thinking was left on and fitted.
    template_options: Mapping[str, Any] | None = None

    def same_model(self, other: "Conditions") -> bool:
        """By revision, unless the two came by different routes, such as the hub and memory."""
        routes = {
            (revision or "").partition(":")[0] for revision in (self.revision, other.revision)
        }
        if len(routes) == 1 and self.revision:
            now = other.revision or ""
            return self.revision in (now, now.partition("+")[0])
        return self.model == other.model


@dataclass(frozen=True)
class SavedFit:
    decoder: str
    conditions: Conditions
    constraints: Mapping[str, str]  # each with its `fingerprint`
    documents: Sequence[str]  # hashes, by which they are kept out of evaluation
    prompts: int
    seconds: float
    fit: Fit
    format: int = FORMAT

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path).expanduser(), to_json(self, indent=1))

    @classmethod
    def load(cls, path: str | Path) -> "SavedFit":
        from pydantic import TypeAdapter

        try:
            data = json.loads(Path(path).expanduser().read_bytes())
            check_format(data["format"], Path(path))
            return TypeAdapter(cls).validate_python(data)
        except OSError as error:
            problem = f"Cannot read the fit {path}: {error.strerror}."
        except json.JSONDecodeError as error:
            problem = f"{path} is not a saved fit: line {error.lineno} is not valid JSON."
        except (ValueError, KeyError, TypeError, RecursionError):
            problem = f"{path} is not a saved fit."
        raise UserError(f"{problem} Make one with `daemon-eval fit --out FILE`.")

    def __str__(self) -> str:
        from daemon_eval.reporting.terminal import render_fit

        return render_fit(self)
