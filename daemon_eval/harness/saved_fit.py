"""A fit as a file, with the conditions under which it holds."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daemon_eval.chat_template import DEFAULT_OPTIONS
from daemon_eval.context import Context
from daemon_eval.decoder import Fit
from daemon_eval.errors import UserError
from daemon_eval.harness.settings import DEFAULTS, Settings
from daemon_eval.spec import Spec, write_value
from daemon_eval.storage import FORMAT, check_format, to_json, write_atomically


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

    @classmethod
    def of(cls, context: Context) -> "Conditions":
        revision, request = context.backend.depends_on(context).get("revision"), context.request
        return cls(
            context.model.name,
            None if revision is None else str(revision),
            context.limit,
            request.stop_at_eos,
            request.chat,
            request.system,
            context.pinned_tokenizer,
            context.registry.defaults.get("exp-entropy", {}).get("model"),
            context.registry.defaults.get("coherence", {}).get("model"),
            request.template_options,
        )

    def same_model(self, other: "Conditions") -> bool:
        """By revision, unless the two came by different routes, such as the hub and memory."""
        routes = {
            (revision or "").partition(":")[0] for revision in (self.revision, other.revision)
        }
        if len(routes) == 1 and self.revision:
            now = other.revision or ""
            return self.revision in (now, now.partition("+")[0])
        return self.model == other.model


def _in_effect(conditions: Conditions) -> dict[str, Any]:
    """Without the options that only repeat a default."""
    options = conditions.template_options or {}
    return {name: x for name, x in options.items() if (name, x) not in DEFAULT_OPTIONS.items()}


def _thought_by_default(context: Context) -> bool:
    """Whether the chat template, left to itself, has the model reason."""
    words = context.backend.tokenizer
    assert words is not None
    turns = [{"role": "user", "content": "Hello"}]
    # The template's own default is the one that it has where the variable is not set.
    unset, off = (
        words.inner.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, **given)
        for given in ({}, DEFAULT_OPTIONS)
    )
    return unset != off or context.reasons


def fingerprint(spec: str, context: Context) -> str:
    """A metric's options and, unless it is built in and so outlives releases, its code."""
    identity = context.metric(spec).identity
    full = Spec.parse(identity.spec)
    # Naming the generating model is the same as leaving it to the default.
    options = {k: v for k, v in full.options.items() if (k, v) != ("model", context.model.name)}
    code = "" if identity.is_built_in else f"@{identity.source()[:8]}"
    return f"{Spec(full.name, options)}{code}"


def _without_defaults(fingerprint: str, context: Context) -> object:
    """So that an option which a metric gains in a later release spoils no fit."""
    written, *code = re.split(r"@(?=[0-9a-f]{8}$)", fingerprint)
    spec = Spec.parse(written)
    own = context.registry.find("metric", spec.name).options
    defaults = {(option.name, write_value(option.default)) for option in own}
    return spec.name, {(k, write_value(v)) for k, v in spec.options.items()} - defaults, code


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

    def settings(self, given: Settings) -> Settings:
        """The fit's own, wherever the caller gives none."""
        own: Any = {k: value for k, value in vars(self.conditions).items() if k in DEFAULTS}
        if "model" not in given and (self.conditions.revision or "").startswith("memory:"):
            raise UserError(f"This fit is for a {own['model']} that was in memory. Give the model.")
        settings: Settings = own | given
        return settings

    def check(self, context: Context) -> None:
        for name in (Spec.parse(spec).name for spec in self.constraints):
            try:
                context.registry.find("metric", name)
            except UserError as error:
                raise UserError(
                    f"This fit needs the metric {name!r}. Load it with --plugin, or in Python "
                    "pass its function in constraints=."
                ) from error
        then, now = self.conditions, Conditions.of(context)
        if not then.same_model(now):
            raise UserError(
                f"This fit is for the model {then.model} ({then.revision}), not {now.model} "
                f"({now.revision}). Use that model, or fit again."
            )
        data = {True: "prompt and reference pairs", False: "documents"}
        for setting, fitted, wanted in [
            ("--max-new-tokens", then.max_new_tokens, now.max_new_tokens),
            ("data made of", data[then.stop_at_eos], data[now.stop_at_eos]),
            ("--tokenizer", then.tokenizer or now.model, now.tokenizer or now.model),
            ("--chat", then.chat, now.chat),
            ("--system", repr(then.system), repr(now.system)),
            ("the template options", _in_effect(then), _in_effect(now)),
        ]:
            if fitted != wanted:
                raise UserError(
                    f"This fit holds for {setting} {fitted}, not {wanted}. Use that, or fit again."
                )
        if then.chat and then.template_options is None and _thought_by_default(context):
            raise UserError(
                f"This fit was made on {now.model}'s reasoning, and only its answers are scored "
                "now. Fit again."
            )
        for spec, fitted in self.constraints.items():
            current = fingerprint(spec, context)
            if _without_defaults(fitted, context) != _without_defaults(current, context):
                raise UserError(
                    f"This fit is for {fitted}, which is now {current}: its code, --encoder or "
                    "--evaluator has changed. Put that back, or fit again."
                )

    def check_constraints(self, context: Context, remedy: str = "Leave out --constrain") -> None:
        then, *now = (
            {context.metric(spec).identity.spec for spec in specs}
            for specs in (self.constraints, context.constraints, context.pursued_constraints)
        )
        goals = {each.metric: each.goal for each in self.fit.constraints if each.goal}
        if then not in now or goals != context.goals:
            described = (f"{name} {goals.get(name, '')}".strip() for name in self.constraints)
            raise UserError(f"This fit constrains {', '.join(described)}. {remedy}, or fit again.")

    def __str__(self) -> str:
        from daemon_eval.reporting.terminal import render_fit

        return render_fit(self)
