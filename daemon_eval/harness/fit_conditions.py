"""A fit records the conditions that it holds under, and a run is checked against them."""

import re
from dataclasses import replace
from typing import Any

from daemon_eval.api.chat_template import DEFAULT_OPTIONS
from daemon_eval.api.constraints import pursued_constraints
from daemon_eval.harness.settings import DEFAULTS, Settings
from daemon_eval.results.saved_fit import Conditions, SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec, write_value


def conditions_of(context: RunContext) -> Conditions:
    """Return the conditions that a fit made in this run would have."""
    revision, request = context.backend.depends_on(context).get("revision"), context.request
    return Conditions(
        context.model.name,
        None if revision is None else str(revision),
        context.limit,
        request.stop_at_eos,
        request.chat,
        request.system,
        context.pinned_tokenizer,
        context.registry.models.get("evaluator"),
        context.registry.models.get("encoder"),
        request.template_options,
    )


def settings_of(saved: SavedFit, given: Settings) -> Settings:
    """Return the caller's settings, with the fit's wherever the caller gives none."""
    own: Any = {k: value for k, value in vars(saved.conditions).items() if k in DEFAULTS}
    if "model" not in given and (saved.conditions.revision or "").startswith("memory:"):
        raise UserError(f"This fit is for a {own['model']} that was in memory. Give the model.")
    settings: Settings = own | given
    return settings


def check_model(saved: SavedFit, context: RunContext) -> None:
    """Raise `UserError` if the fit was made for another model than this run's."""
    then, now = saved.conditions, conditions_of(context)
    if not then.same_model(now):
        raise UserError(
            f"This fit is for the model {then.model} ({then.revision}), not {now.model} "
            f"({now.revision}). Use that model, or fit again."
        )


def check_conditions(saved: SavedFit, context: RunContext) -> None:
    """Raise `UserError` if the fit was made under other conditions than this run's."""
    for name in (Spec.parse(spec).name for spec in saved.constraints):
        try:
            context.registry.find("metric", name)
        except UserError as error:
            raise UserError(
                f"This fit needs the metric {name!r}. Load it with --plugin, or in Python "
                "pass its function in constraints=."
            ) from error
    check_model(saved, context)
    then, now = saved.conditions, conditions_of(context)
    data = {True: "prompt and reference pairs", False: "documents"}
    if saved.fit.is_per_token:
        then = replace(then, max_new_tokens=now.max_new_tokens, system=now.system)
    for setting, fitted, wanted in [
        ("--max-new-tokens", then.max_new_tokens, now.max_new_tokens),
        ("data made of", data[then.stop_at_eos], data[now.stop_at_eos]),
        ("--tokenizer", then.tokenizer or now.model, now.tokenizer or now.model),
        ("--chat", then.chat, now.chat),
        ("--system", repr(then.system), repr(now.system)),
        ("the template options", _options_in_effect(then), _options_in_effect(now)),
    ]:
        if fitted != wanted:
            raise UserError(
                f"This fit holds for {setting} {fitted}, not {wanted}. Use that, or fit again."
            )
    if then.chat and then.template_options is None and _reasons_by_default(context):
        raise UserError(
            f"This fit was made on {now.model}'s reasoning, and only its answers are scored "
            "now. Fit again."
        )
    for spec, fitted in saved.constraints.items():
        current = metric_fingerprint(spec, context)
        if _without_defaults(fitted, context) != _without_defaults(current, context):
            raise UserError(
                f"This fit is for {fitted}, which is now {current}: its code, --encoder or "
                "--evaluator has changed. Put that back, or fit again."
            )


def check_same_constraints(
    saved: SavedFit, context: RunContext, remedy: str = "Leave out --constrain"
) -> None:
    """Raise `UserError`, which suggests `remedy`, if the fit has other constraints or goals."""
    then, *now = (
        {context.metric(spec).identity.spec for spec in specs}
        for specs in (
            saved.constraints,
            context.constraints.specs,
            pursued_constraints(context),
            pursued_constraints(context, with_ending=True),
        )
    )
    goals = {each.metric: each.goal for each in saved.fit.constraints if each.goal}
    if then not in now or goals != context.constraints.goals:
        described = (f"{name} {goals.get(name, '')}".strip() for name in saved.constraints)
        raise UserError(f"This fit constrains {', '.join(described)}. {remedy}, or fit again.")


def _options_in_effect(conditions: Conditions) -> dict[str, Any]:
    """Return the template options, without those that only repeat a default."""
    options = conditions.template_options or {}
    return {name: x for name, x in options.items() if (name, x) not in DEFAULT_OPTIONS.items()}


def _reasons_by_default(context: RunContext) -> bool:
    """Tell whether the chat template has the model reason if it is given no options."""
    tokenizer = context.backend.tokenizer
    if tokenizer is None:  # A server applies its own template, which the fit never saw.
        return False
    turns = [{"role": "user", "content": "Hello"}]
    # The template's own default is the one that it has where the variable is not set.
    unset, off = (
        tokenizer.inner.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, **given
        )
        for given in ({}, DEFAULT_OPTIONS)
    )
    return unset != off or context.backend.reasons(context.request)


def metric_fingerprint(spec: str, context: RunContext) -> str:
    """Return a metric's full SPEC, with a hash of its code unless it is built in.

    A built-in metric's code is left out so that fits still hold after an upgrade.
    """
    identity = context.metric(spec).identity
    full = Spec.parse(identity.spec)
    # Naming the generating model is the same as leaving it to the default.
    options = {k: v for k, v in full.options.items() if (k, v) != ("model", context.model.name)}
    code = "" if identity.is_built_in else f"@{identity.source()[:8]}"
    return f"{Spec(full.name, options)}{code}"


def _without_defaults(fingerprint: str, context: RunContext) -> object:
    """Drop a fingerprint's default options, so that one added in a release spoils no fit."""
    written, *code = re.split(r"@(?=[0-9a-f]{8}$)", fingerprint)
    spec = Spec.parse(written)
    own = context.registry.find("metric", spec.name).options
    defaults = {(option.name, write_value(option.default)) for option in own}
    return spec.name, {(k, write_value(v)) for k, v in spec.options.items()} - defaults, code
