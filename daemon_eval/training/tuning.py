"""The function behind `tune`: it checks, trains, and compares before with after."""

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
from daemon_eval.training.config import Paths, TrainingConfig
from daemon_eval.training.examples import TrainingExample, checked_teacher
from daemon_eval.training.model_folder import ModelFolder
from daemon_eval.training.preference_pairs import preference_pairs
from daemon_eval.training.reward import reasoning_error
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.spec import Spec
from daemon_eval.util.storage import to_json

FIT_SIZE = 256


def tune(
    method: str = TrainingConfig.method,
    *,
    steps: int | None = None,
    batch_size: int = TrainingConfig.batch_size,
    learning_rate: float | None = None,
    weights: str | None = None,
    lora: int | None = None,
    reuse: int = TrainingConfig.reuse,
    teacher: Any = None,
    judgments: Paths = (),
    keys: Paths = (),
    trait: str | None = None,
    **given: Unpack[Settings],
) -> Results:
    """Train a copy of the model toward the targets, save it in `out`, and compare the two.

    The results have the rows `before` and `after`, on held-out prompts. Any `decoders` are further
    rows, and run on the base model.

    Args:
        method: One of `risk`, `dpo`, `distill`, `reinforce` and `finetune`.
        steps: The number of batches. By default it is one pass over the data, and at least 64.
        batch_size: The number of texts in a batch, which must be a multiple of 4.
        learning_rate: Adam's rate at the start. Its default depends on the weights trained.
        weights: `gains` trains a multiplier on each output of each linear layer, and `all` every
            weight but the embeddings. The default is `gains` if there are targets, or else `all`.
        lora: The rank of LoRA adapters to train in place of those weights.
        reuse: The number of updates that `reinforce` makes from each batch.
        teacher: The decoder or saved fit whose candidates are used. By default it is `daemon`.
        judgments: Files of pairwise judgments, which `dpo` then learns from in place of targets.
        keys: The runs that the judgments' sheets were made from.
        trait: The one trait whose judgments are used.
        **given: The `Settings` of a run, except `tokenizer`. `out` is required.
    """
    config = TrainingConfig(
        method=method,
        steps=TrainingConfig.steps if steps is None else steps,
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
    refuse("tune", given, ("tokenizer",) if config.has_targets else ("tokenizer", "constraints"))
    settings = complete(given)
    _check_settings(config, given, settings)
    model_folder = ModelFolder(Path(settings["out"] or "").expanduser(), settings["model"])
    teachers = [config.teacher or FITTED_DECODER] * config.uses_candidates
    plan = load_run({"decoders": [], **given, "out": model_folder.evaluation}, FIT_SIZE, teachers)
    context = plan.context
    with context.tokenizer_model.cached_if_offline():
        _check_run(config, plan)
        judged, documents = (
            preference_pairs(config, plan, settings["encoding"] or "utf-8")
            if config.judgments
            else ([], documents_of(plan.fit_examples))
        )
        if steps is None:
            config = config.with_steps_for(len(judged or plan.fit_examples))
        aims = list(pursued_constraints(context)) * config.has_targets
        with model_folder.locked(_settings(config, plan, judged), aims, documents):
            if "history" not in model_folder.record:
                from daemon_eval.training.train import train

                train(config, plan, judged, model_folder)
    trained = str(Spec(TRAINED_DECODER, {"model": str(model_folder.folder)}))
    rows = {"before": PLAIN_SAMPLER, "after": trained}
    compared = [DecoderRun(name, context.decoder(spec)) for name, spec in rows.items()]
    for system in compared:
        system.check(context)
    plan.systems = [*compared, *plan.systems]
    plan.notes.append(_summary(config, model_folder.record["history"], model_folder.folder))
    return evaluate(plan)


def _check_settings(config: TrainingConfig, given: Settings, settings: Settings) -> None:
    if not (find_spec("trl") and find_spec("peft")):
        raise UserError("This needs TRL and peft. In a clone, run: pip install '.[tune]'")
    if not settings["out"]:
        raise UserError("tune needs out=, the folder to save the model in.")
    if config.judgments and "data" not in given:
        raise UserError(
            "--judgments needs --data of the same kind, such as a chat's prompts and replies. "
            "It says how the texts are read, and gives the prompts to compare on."
        )
    backend = Spec.parse(str(settings["backend"])) if isinstance(settings["backend"], str) else None
    if backend is None or backend.name != LOCAL_BACKEND:
        raise UserError("Training needs the weights here. Leave out --backend.")
    if "device-map" in backend.options or ":" in str(backend.options.get("device")):
        raise UserError("Training takes one whole device. Choose a GPU by CUDA_VISIBLE_DEVICES.")


def _check_run(config: TrainingConfig, plan: RunPlan) -> None:
    context = plan.context
    if context.model.has_adapter:
        raise UserError("This model has adapters. Merge them in first, with merge_and_unload().")
    if context.backend.reasons(context.request):
        raise reasoning_error(context)
    if config.has_targets:
        check_constraints(config.method, context)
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
    config: TrainingConfig, plan: RunPlan, judged: Sequence[Sequence[TrainingExample]]
) -> dict[str, Any]:
    """Return all that the weights depend on, which a resumed training must share."""
    context = plan.context
    constraints = pursued_constraints(context) if config.has_targets else ()
    return {
        **{
            name: getattr(config, name)
            for name in ("method", "steps", "batch_size", "lora", "reuse")
        },
        "weights": config.trained,
        "learning_rate": config.rate,
        **vars(replace(conditions_of(context), model="")),  # Its revision identifies it.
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


def _summary(config: TrainingConfig, history: Mapping[str, Any], folder: Path) -> str:
    summary = (
        f"{config.method} ran to step {history['steps']}. {folder} has step {history['kept']}."
    )
    if not config.has_targets:
        return summary
    distances = {check["step"]: check["distance"] for check in history["looks"]}
    before, after = distances[0], distances[history["kept"]]
    summary += (
        f" On the fitting prompts, the mean gap from the targets went from {before:.2f} to "
        f"{after:.2f} standard deviations."
    )
    if flawed := {each["step"]: each["flaws"] for each in history["looks"] if "flaws" in each}:
        step = history["kept"] if history["kept"] in flawed else min(flawed)
        outcome = "Lower --learning-rate" if step == history["kept"] else "That step was not kept"
        summary += f" At step {step} the model {' and '.join(flawed[step])}. {outcome}."
    if 0 < before <= after and not history["arrived"]:
        summary += " It came no nearer: try more --steps, or another --learning-rate."
    return summary
