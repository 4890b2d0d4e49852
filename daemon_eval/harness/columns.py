"""The columns of a table follow from the user's list, and from what the run can measure."""

from collections.abc import Sequence

from daemon_eval.api.example import Example
from daemon_eval.harness.loading import specs
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.plan import Questions
from daemon_eval.harness.settings import Settings, as_list
from daemon_eval.runtime import presets
from daemon_eval.runtime.context import RunContext
from daemon_eval.util.errors import UserError


def column_specs(
    given: Settings, settings: Settings, context: RunContext, replies: bool = False, seeds: int = 1
) -> list[str]:
    """List the columns' SPECs. The word `default` brings those that only some runs can have.

    Args:
        given: The caller's settings.
        settings: The completed settings.
        context: The run.
        replies: Whether the texts answer their prompts, and do not just continue them.
        seeds: The number of samples of each prompt.
    """
    names = specs(context.registry, "metric", settings["metrics"])
    is_default, extra = "default" in as_list(given.get("metrics", "default")), []
    if settings["answers"] is not None:
        extra += [presets.ACCURACY_METRIC] * (not any(checks_answers(n, context) for n in names))
    elif is_default and replies:
        extra.append(presets.REPLY_METRIC)
    if is_default and seeds > 1:
        extra.append(presets.SAMENESS_METRIC)
    return list(dict.fromkeys([*names, *extra]))


def suites(
    names: Sequence[str], questions: Sequence[Example], context: RunContext
) -> tuple[MetricSuite, Questions | None]:
    """Divide the columns into those of the texts, and those of the replies to the questions."""
    checking = [name for name in names if questions and checks_answers(name, context)]
    if questions and not checking:
        raise UserError(
            f"No column scores the replies to --answers, since a plugin has replaced "
            f"{presets.ACCURACY_METRIC}. Rename its metric, or give it checks_answers = True."
        )
    of_texts = MetricSuite([name for name in names if name not in checking], context)
    return of_texts, Questions(questions, MetricSuite(checking, context)) if checking else None


def checks_answers(name: str, context: RunContext) -> bool:
    """Tell whether a column scores the replies to the questions, where there are any."""
    return getattr(context.metric(name), "checks_answers", False)
