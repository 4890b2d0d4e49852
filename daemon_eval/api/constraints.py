"""Turning the run's constraints into the metrics that a decoder or a training fits."""

from collections.abc import Sequence

from daemon_eval.api.context import Context
from daemon_eval.api.metric import TextMetric
from daemon_eval.util.errors import UserError


def feature_metric(spec: str, context: Context) -> TextMetric:
    """Return a metric by which texts may be picked or rewarded, and refuse any other.

    Args:
        spec: The metric's SPEC.
        context: The run.
    """
    if not isinstance(metric := context.metric(spec), TextMetric):
        raise UserError(f"{spec} has no value per text, so it cannot be a constraint or pick one.")
    if metric.needs_reference:
        raise UserError(f"{spec} reads the reference, so picking by it would leak it.")
    return metric


def pursued_constraints(context: Context, with_ending: bool = False) -> Sequence[str]:
    """Return the run's constraints, less any default one that would harm a chat's replies.

    Args:
        context: The run.
        with_ending: Whether to add `Constraints.ending`, where texts may end.
    """
    constraints = context.constraints
    ending = constraints.ending if with_ending and context.request.stop_at_eos else None
    return [
        spec
        for spec in [*constraints.specs, *filter(None, [ending])]
        if spec in constraints.named
        or not (context.request.chat and getattr(context.metric(spec), "rewards_noise", False))
    ]


def check_constraints(user: str, context: Context) -> None:
    """Raise `UserError` unless the run's constraints and their goals can be fitted.

    Args:
        user: The name of the decoder or method that would fit them, for the message.
        context: The run.
    """
    if not context.constraints.specs:
        raise UserError(f"{user} has no metric to fit. Add one with --constrain.")
    metrics = {spec: feature_metric(spec, context) for spec in context.constraints.specs}
    for spec, goal in context.constraints.goals.items():
        metrics[spec].wanted_range(goal)
        for other, metric in metrics.items():
            if other != spec and metric.identity.spec == metrics[spec].identity.spec:
                raise UserError(
                    f"{spec} and {other} are one metric, and would pull two ways. "
                    "Spell them alike, and the goal holds for both."
                )
