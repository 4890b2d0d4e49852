"""A saved fit holds a decoder's parameters, and the conditions under which they hold."""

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
    """The settings that a fit was made under.

    Attributes:
        model: The generating model's name.
        revision: What identifies the model's weights, such as a commit on the hub, if anything.
        max_new_tokens: The greatest length of a text.
        stop_at_eos: Whether a text could end before that length.
        chat: Whether the prompts went through the model's chat template.
        system: The system prompt, if there was one.
        tokenizer: The value of `--tokenizer`, if it was given.
        evaluator: The value of `--evaluator`, if it was given.
        encoder: The value of `--encoder`, if it was given.
        template_options: The chat template's variables. It is None in a fit from before they were
            recorded, when a template's thinking was left on.
    """

    model: str
    revision: str | None
    max_new_tokens: int
    stop_at_eos: bool
    chat: bool
    system: str | None
    tokenizer: str | None
    evaluator: str | None
    encoder: str | None
    template_options: Mapping[str, Any] | None = None

    def same_model(self, other: Conditions) -> bool:
        """Tell whether two fits or runs have the same model.

        Revisions decide, unless the models came from different places, such as the hub and memory.

        Args:
            other: The conditions of the later fit or run.
        """
        routes = {
            (revision or "").partition(":")[0] for revision in (self.revision, other.revision)
        }
        if len(routes) == 1 and self.revision:
            now = other.revision or ""
            return self.revision in (now, now.partition("+")[0])
        return self.model == other.model


@dataclass(frozen=True)
class SavedFit:
    """A decoder's fit, which `run` and `generate` take in place of the decoder.

    Printing it shows how near the fit came to each of its targets.

    Attributes:
        decoder: The SPEC of the decoder that was fitted.
        conditions: The settings that the fit was made under. It is refused under any others,
            except as `Fit.is_per_token` allows.
        constraints: The metrics that were fitted. Each SPEC has the same SPEC with every option
            spelled out, and with a hash of the code if the metric is not built in.
        documents: The hashes of the fitting documents, which a run keeps out of its evaluation.
        prompts: The number of fitting examples.
        seconds: The time that fitting took.
        fit: The decoder's parameters, and how it did on each constraint.
        format: The version of the file format.
    """

    decoder: str
    conditions: Conditions
    constraints: Mapping[str, str]
    documents: Sequence[str]
    prompts: int
    seconds: float
    fit: Fit
    format: int = FORMAT

    def save(self, path: str | Path) -> None:
        """Write the fit as JSON.

        Args:
            path: The file to write, which a SPEC can then name, as in `daemon:fit=FILE`.
        """
        write_atomically(Path(path).expanduser(), to_json(self, indent=1))

    @classmethod
    def load(cls, path: str | Path) -> SavedFit:
        """Read a fit.

        Args:
            path: A file that `save` or `daemon-eval fit` wrote.

        Raises:
            UserError: The file cannot be read, holds no fit, or is in a newer format.
        """
        from pydantic import TypeAdapter

        try:
            data = json.loads(Path(path).expanduser().read_bytes())
            check_format(data["format"], Path(path))
            return TypeAdapter(cls).validate_python(data)
        except OSError as error:
            problem = f"Cannot read the fit {path}: {error.strerror}."
        except json.JSONDecodeError as error:
            problem = f"{path} is not a saved fit: line {error.lineno} is not valid JSON."
        except ValueError, KeyError, TypeError, RecursionError:
            problem = f"{path} is not a saved fit."
        raise UserError(f"{problem} Make one with `daemon-eval fit --out FILE`.")

    def __str__(self) -> str:
        from daemon_eval.reporting.terminal import render_fit

        return render_fit(self)
