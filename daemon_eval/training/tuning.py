"""`tune`: check, train, and compare before with after."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.api.constraints import check_constraints, feature_metric, pursued_constraints
from daemon_eval.api.example import documents_of
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.fit_conditions import (
    check_same_constraints,
    conditions_of,
    metric_fingerprint,
)
from daemon_eval.harness.pipeline import evaluate
from daemon_eval.harness.running import RunPlan, load_run
from daemon_eval.harness.settings import Settings, complete, refuse
from daemon_eval.results.results import Results
from daemon_eval.runtime.presets import (
    FITTED_DECODER,
    LOCAL_BACKEND,
    PLAIN_SAMPLER,
    TRAINED_DECODER,
)
from daemon_eval.training.examples import TrainingExample, checked_teacher
from daemon_eval.training.judged import judged_pairs
from daemon_eval.training.outcome import Outcome
from daemon_eval.training.recipe import Paths, Recipe
from daemon_eval.training.reward import reasons_first
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec
from daemon_eval.util.storage import to_json

FIT_SIZE = 256


def tune(
    method: str = Recipe.method,
    *,
    steps: int | None = None,
    batch_size: int = Recipe.batch_size,
    learning_rate: float | None = None,
    weights: str | None = None,
    lora: int | None = None,
    reuse: int = Recipe.reuse,
    teacher: Any = None,
    judgments: Paths = (),
    keys: Paths = (),
    trait: str | None = None,
    **given: Unpack[Settings],
) -> Results:
    """Train a copy of the model toward the targets, save it in `out`, and score both on held-out
    prompts, as the rows `before` and `after`. Any `decoders` are further rows, on the base model.
    """
    recipe = Recipe(
        method=method,
        steps=Recipe.steps if steps is None else steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        weights=weights,
        lora=lora,
        reuse=reuse,
        teacher=teacher,
        judgments=judgments,
        keys=keys,
        trait=trait,
    )
    refuse("tune", given, ("tokenizer",) if recipe.has_targets else ("tokenizer", "constraints"))
    settings = complete(given)
    _check_settings(recipe, given, settings)
    outcome = Outcome(Path(settings["out"] or "").expanduser(), settings["model"])
    teachers = [recipe.teacher or FITTED_DECODER] * recipe.uses_candidates
    plan = load_run({"decoders": [], **given, "out": outcome.evaluation}, FIT_SIZE, teachers)
    context = plan.context
    with context.tokenizer_model.cached_if_offline():
        _check_run(recipe, plan)
        judged, documents = (
            judged_pairs(recipe, plan, settings["encoding"] or "utf-8")
            if recipe.judgments
            else ([], documents_of(plan.fit_examples))
        )
        if steps is None:
            recipe = recipe.through(len(judged or plan.fit_examples))
        aims = list(pursued_constraints(context)) * recipe.has_targets
        with outcome.claimed(_settings(recipe, plan, judged), aims, documents):
            if "history" not in outcome.record:
                from daemon_eval.training.train import train

                train(recipe, plan, judged, outcome)
    trained = str(Spec(TRAINED_DECODER, {"model": str(outcome.folder)}))
    rows = {"before": PLAIN_SAMPLER, "after": trained}
    compared = [DecoderRun(name, context.decoder(spec)) for name, spec in rows.items()]
    for system in compared:
        system.check(context)
    plan.systems = [*compared, *plan.systems]
    plan.notes.append(_summary(recipe, outcome.record["history"], outcome.folder))
    return evaluate(plan)


def _check_settings(recipe: Recipe, given: Settings, settings: Settings) -> None:
    if not (find_spec("trl") and find_spec("peft")):
        raise UserError("This needs TRL and peft. In a clone, run: pip install '.[tune]'")
    if not settings["out"]:
        raise UserError("tune needs out=, the folder to save the model in.")
    if recipe.judgments and "data" not in given:
        raise UserError(
            "--judgments needs --data of the same kind, such as a chat's prompts and replies. "
            "It says how the texts are read, and gives the prompts to compare on."
        )
    backend = Spec.parse(str(settings["backend"])) if isinstance(settings["backend"], str) else None
    if backend is None or backend.name != LOCAL_BACKEND:
        raise UserError("Training needs the weights here. Leave out --backend.")
    if "device-map" in backend.options or ":" in str(backend.options.get("device")):
        raise UserError("Training takes one whole device. Choose a GPU by CUDA_VISIBLE_DEVICES.")


def _check_run(recipe: Recipe, plan: RunPlan) -> None:
    context = plan.context
    if context.model.has_adapter:
        raise UserError("This model has adapters. Merge them in first, with merge_and_unload().")
    if context.backend.reasons(context.request):
        raise reasons_first(context)
    if recipe.has_targets:
        check_constraints(recipe.method, context)
        for metric in (feature_metric(spec, context) for spec in pursued_constraints(context)):
            with metric.blamed("its own check"):
                metric.check(context)
    for teacher in plan.teachers:
        teacher.check(context)
        if teacher.saved:
            check_same_constraints(teacher.saved, context, "Give those with --constrain")
        if not teacher.needs_fit:
            checked_teacher(teacher, context)


def _settings(
    recipe: Recipe, plan: RunPlan, judged: Sequence[Sequence[TrainingExample]]
) -> dict[str, Any]:
    """All that the weights follow from."""
    context = plan.context
    constraints = pursued_constraints(context) if recipe.has_targets else ()
    return {
        **{
            name: getattr(recipe, name)
            for name in ("method", "steps", "batch_size", "lora", "reuse")
        },
        "weights": recipe.trained,
        "learning_rate": recipe.rate,
        **vars(replace(conditions_of(context), model="")),  # by its revision, wherever it lies
        "template_options": context.request.template_options or None,
        "seed": context.request.seed,
        "constraints": {
            metric_fingerprint(spec, context): context.constraints.goals.get(spec)
            for spec in constraints
        },
        "teacher": [
            digest(to_json(each.saved.fit.parameters)) if each.saved else each.name
            for each in plan.teachers
        ],
        "fitting texts": digest(to_json(judged or plan.fit_examples)),
    }


def _summary(recipe: Recipe, history: Mapping[str, Any], folder: Path) -> str:
    told = f"{recipe.method} ran to step {history['steps']}. {folder} has step {history['kept']}."
    if not recipe.has_targets:
        return told
    distances = {look["step"]: look["distance"] for look in history["looks"]}
    before, after = distances[0], distances[history["kept"]]
    told += (
        f" On the fitting prompts, the mean gap from the targets went from {before:.2f} to "
        f"{after:.2f} standard deviations."
    )
    if 0 < before <= after and not history["arrived"]:
        told += " It came no nearer: try more --steps, or another --learning-rate."
    return told
