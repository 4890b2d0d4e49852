"""A fit or a training checks its own samples, so that it never gets nearer by being worse."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daemon_eval.api.context import Context
from daemon_eval.api.example import Example
from daemon_eval.api.jackknife import Jackknife
from daemon_eval.api.metric import Guard
from daemon_eval.api.text import Text
from daemon_eval.harness.flaws import fails_guard
from daemon_eval.runtime.presets import GUARDS, REPLY_METRIC
from daemon_eval.stats.significance import ALPHA, jackknife_test

# Samples must keep this much of the base model's variety, and of its overlap with the references.
_KEPT_SHARE = 0.8


def flaws_of_samples(
    examples: Sequence[Example], samples: Sequence[str], base: Sequence[str], context: Context
) -> list[str]:
    """Return what is wrong with some samples, such as "falls into loops", and not with the base's.

    The samples must pass the verdict's guards. On pairs, they must also keep most of the overlap
    with the references that the base model's replies have.

    Args:
        examples: Fitting examples, with their references.
        samples: A text for each of their prompts, from the decoder or model that is checked.
        base: A text for each of those prompts, from the model as it was.
        context: The run.
    """
    human, own, before = (
        [
            replace(example.as_text(), continuation=text, document=example.document)
            for example, text in zip(examples, texts, strict=True)
        ]
        for texts in ([example.reference for example in examples], samples, base)
    )
    distinct = [len({text.continuation.strip() for text in each}) for each in (own, before, human)]
    flaws = ["gives many prompts the same text"] * (distinct[0] < _KEPT_SHARE * min(distinct[1:]))
    guards: list[Guard] = list(map(context.metric, GUARDS))
    for guard in guards:
        scores = [guard.checked_score(texts, context) for texts in (own, before, human)]
        if len(found := [each for each in scores if isinstance(each, dict)]) == len(scores):
            now, then, standard = found
            is_new = jackknife_test(now, then).p <= ALPHA or not fails_guard(guard, then, standard)
            flaws += [guard.flaw] * (is_new and fails_guard(guard, now, standard))
    if context.request.stop_at_eos:
        now, then = (_overlap(texts, context) for texts in (own, before))
        is_lower = now[""].value < _KEPT_SHARE * then[""].value
        flaws += ["loses answers"] * (is_lower and jackknife_test(now, then).p <= ALPHA)
    return flaws


def _overlap(texts: Sequence[Text], context: Context) -> dict[str, Jackknife]:
    scores = np.array(context.metric(REPLY_METRIC).checked_scores(texts, context), dtype=float)
    return {"": Jackknife.of_mean(np.nan_to_num(scores).tolist(), texts)}
