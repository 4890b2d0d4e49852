"""`tune`: check, train, and compare before with after."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.context import LOCAL_BACKEND
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.example import documents_of
from daemon_eval.harness.contestant import Contestant
from daemon_eval.harness.failures import raise_any
from daemon_eval.harness.results import Results
from daemon_eval.harness.running import Run
from daemon_eval.harness.saved_fit import Conditions, fingerprint
from daemon_eval.harness.settings import Settings, complete, refuse
from daemon_eval.spec import Spec
from daemon_eval.storage import to_json
from daemon_eval.training.judged import judged_pairs
from daemon_eval.training.lessons import Lesson, checked_teacher
from daemon_eval.training.outcome import Outcome
from daemon_eval.training.recipe import Paths, Recipe
from daemon_eval.training.reward import reasons_first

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
    teachers = [recipe.teacher or "daemon"] * recipe.uses_candidates
    run = Run({"decoders": [], **given, "out": outcome.evaluation}, FIT_SIZE, teachers)
    context = run.context
    with context.tokenizer_model.cached_if_offline():
        _check_run(recipe, run)
        judged, documents = (
            judged_pairs(recipe, run) if recipe.judgments else ([], documents_of(run.split.fit))
        )
        if steps is None:
            recipe = recipe.through(len(judged or run.split.fit))
        aims = list(context.pursued_constraints) * recipe.has_targets
        with outcome.claimed(_settings(recipe, run, judged), aims, documents):
            if "history" not in outcome.record:
                from daemon_eval.training.teaching import train

                train(recipe, run, judged, outcome)
    rows = {"before": "sample", "after": str(Spec("trained", {"model": str(outcome.folder)}))}
    run.put_first([Contestant(name, context.decoder(spec)) for name, spec in rows.items()])
    run.split.notes.append(_summary(recipe, outcome.record["history"], outcome.folder))
    results = run.execute()
    raise_any([run.failures], results)
    return results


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


def _check_run(recipe: Recipe, run: Run) -> None:
    context = run.context
    if context.model.has_adapter:
        raise UserError("This model has adapters. Merge them in first, with merge_and_unload().")
    if context.reasons:
        raise reasons_first(context)
    if recipe.has_targets:
        context.check_constraints(recipe.method)
        for metric in map(context.feature, context.pursued_constraints):
            with metric.blamed("its own check"):
                metric.check(context)
    for teacher in run.teachers:
        teacher.check(context)
        if teacher.saved:
            teacher.saved.check_constraints(context, "Give those with --constrain")
        if not teacher.needs_fit:
            checked_teacher(teacher, context)


def _settings(recipe: Recipe, run: Run, judged: Sequence[Sequence[Lesson]]) -> dict[str, Any]:
    """All that the weights follow from."""
    context = run.context
    constraints = context.pursued_constraints if recipe.has_targets else ()
    return {
        **{
            name: getattr(recipe, name)
            for name in ("method", "steps", "batch_size", "lora", "reuse")
        },
        "weights": recipe.trained,
        "learning_rate": recipe.rate,
        **vars(replace(Conditions.of(context), model="")),  # by its revision, wherever it lies
        "template_options": context.request.template_options or None,
        "seed": context.request.seed,
        "constraints": {
            fingerprint(spec, context): context.goals.get(spec) for spec in constraints
        },
        "teacher": [
            digest(to_json(each.saved.fit.parameters)) if each.saved else each.name
            for each in run.teachers
        ],
        "fitting texts": digest(to_json(judged or run.split.fit)),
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
