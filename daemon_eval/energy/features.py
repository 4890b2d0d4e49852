"""The features and targets that a fit or a training starts from, as arrays."""

from collections.abc import Sequence

import numpy as np

from daemon_eval.api.context import Context
from daemon_eval.api.goal import Goal
from daemon_eval.api.metric import TextMetric
from daemon_eval.api.text import Text
from daemon_eval.energy.bounds import Bounds
from daemon_eval.energy.resample import Array


def measure(
    texts: Sequence[Text], metrics: Sequence[TextMetric], context: Context, title: str | None = None
) -> Array:
    """Score the texts, and return their features as [texts, metrics] with NaN for no value.

    Args:
        texts: The texts to score. What an empty one counts as is left to the caller.
        metrics: The metrics to score them with.
        context: The run.
        title: The start of each progress bar's text. With a title, the scores are also stored.
    """
    columns = [
        context.stored_scores(f"{title} {metric.identity.label}", texts, metric)
        if title
        else metric.checked_scores(texts, context)
        for metric in metrics
    ]
    return np.array(columns, dtype=float).T


def check_measured(texts: Sequence[Text], metrics: Sequence[TextMetric], features: Array) -> None:
    """Raise `UserError` if a metric has no value for any of a model's texts.

    Args:
        texts: The model's texts.
        metrics: The metrics that they were scored with.
        features: Their features, as [texts, metrics]. Any further columns are ignored.
    """
    for metric, values in zip(metrics, features.T, strict=False):
        if not np.isfinite(values).any():
            raise metric.valueless(texts[0])


def target_bounds(
    metrics: Sequence[TextMetric], goals: Sequence[Goal | None], human: Array
) -> Bounds:
    """Return where each metric's mean should lie: within its goal, or else at the human mean.

    Args:
        metrics: The metrics to fit.
        goals: The user's goal for each metric, or None where there is none.
        human: The features of the human texts, as [texts, metrics].
    """
    return Bounds(
        *np.transpose(list(map(TextMetric.wanted_range, metrics, goals, human.T, strict=True)))
    )
