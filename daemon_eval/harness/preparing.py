"""`prepare` downloads what a run or a study needs, so that it can run with no network."""

from pathlib import Path
from typing import Unpack

from daemon_eval.api.example import Example
from daemon_eval.api.metric import SetMetric, TextMetric
from daemon_eval.api.model import Model
from daemon_eval.harness.loading import download_corpora
from daemon_eval.harness.running import RunPlan, load_run
from daemon_eval.harness.settings import Settings, complete
from daemon_eval.harness.study import read_study


def prepare(study: str | Path | None = None, **given: Unpack[Settings]) -> list[str]:
    """Check a run or a study, and download its corpora and models into the Hugging Face cache.

    Args:
        study: A study file, whose runs are all prepared.
        **given: The `Settings` that the run will have. They override a study file's.

    Returns:
        The names of the models that were downloaded.
    """
    names: list[str] = []
    for settings in [given] if study is None else read_study(study, given)[1].values():
        # With no stored work to go by, the checks read every corpus and tokenizer.
        plan = load_run(settings | {"out": None, "workers": None, "ray": None})
        download_corpora(plan.context, complete(settings))
        _try_metrics(plan)
        for model in (plan.context.model, *plan.context.loaded_of(Model)):
            if model.needs_download and model.name not in names:
                model.download()
                names.append(model.name)
    return names


def _try_metrics(plan: RunPlan) -> None:
    """Let each metric download its models, which a plugin's may do only when it first scores."""
    context, texts = plan.context, [example.as_text() for example in plan.examples]
    with_fitting = [*texts, *map(Example.as_text, plan.fit_examples)]
    for spec in dict.fromkeys([*plan.metric_specs, *context.constraints.specs]):
        metric = context.metric(spec)
        with metric.blamed("to prepare"):
            metric.download_models(with_fitting, context)
        if isinstance(metric, TextMetric) and not metric.identity.is_built_in:
            metric.checked_scores(texts[:1], context)
        elif isinstance(metric, SetMetric) and not metric.identity.is_built_in:
            metric.checked_score(texts, context)
