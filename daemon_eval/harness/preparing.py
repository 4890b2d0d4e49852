"""`prepare`: downloading what a run or a study needs, so that it can run with no network."""

from pathlib import Path
from typing import Unpack

from daemon_eval.api.example import Example
from daemon_eval.api.metric import SetMetric, TextMetric
from daemon_eval.api.model import Model
from daemon_eval.harness.running import RunPlan, load_run
from daemon_eval.harness.settings import Settings
from daemon_eval.harness.study import read_study


def prepare(study: str | Path | None = None, **given: Unpack[Settings]) -> list[str]:
    """Check a run, or a study file's runs, and download for them. Returns the models fetched."""
    names: list[str] = []
    for settings in [given] if study is None else read_study(study, given)[1].values():
        # With no stored work to go by, the checks read every corpus and tokenizer.
        run = load_run(settings | {"out": None, "workers": None, "ray": None})
        run.context.backend.depends_on(run.context)
        _try_plugins(run)
        for model in (run.context.model, *run.context.loaded_of(Model)):
            if model.needs_download and model.name not in names:
                model.download()
                names.append(model.name)
    return names


def _try_plugins(run: RunPlan) -> None:
    """A metric may download a model when it first scores, or when it meets certain texts."""
    context, texts = run.context, [example.as_text() for example in run.examples]
    for metric in map(
        context.metric, dict.fromkeys([*run.metric_specs, *context.constraints.specs])
    ):
        with metric.blamed("to prepare"):
            metric.prepare([*texts, *map(Example.as_text, run.fit_examples)], context)
        if isinstance(metric, TextMetric) and not metric.identity.is_built_in:
            metric.checked_scores(texts[:1], context)
        elif isinstance(metric, SetMetric) and not metric.identity.is_built_in:
            metric.checked_score(texts, context)
