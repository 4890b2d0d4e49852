"""The one reward, −μ·f, with its targets measured on the fitting examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daemon_eval import energy
from daemon_eval.api.constraints import feature_metric, pursued_constraints
from daemon_eval.api.decoder import Sampler
from daemon_eval.api.example import Example
from daemon_eval.api.metric import TextMetric
from daemon_eval.api.reasoning import has_reasoned
from daemon_eval.api.request import Prompt
from daemon_eval.api.text import Text
from daemon_eval.energy import Array
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import PLAIN_SAMPLER
from daemon_eval.util.errors import UserError
from daemon_eval.util.words import words

_BASE_SAMPLES = 128


def reasoning_error(context: RunContext) -> UserError:
    return UserError(
        f"{context.model.name} reasons before it answers, and tune cannot train through "
        "reasoning. Use a model whose chat template can turn thinking off, and leave it off."
    )


class Reward:
    """`context` is the base model's, so that is what scores entropy."""

    def __init__(self, examples: Sequence[Example], context: RunContext) -> None:
        self.context, self.prompts = context, [example.as_prompt() for example in examples]
        self.metrics = [feature_metric(spec, context) for spec in pursued_constraints(context)]
        goals = list(map(context.constraints.goals.get, pursued_constraints(context)))
        human = self.features([example.as_text() for example in examples], "human")
        values, flags = np.split(human, 2, axis=1)
        low, high = np.transpose(list(map(TextMetric.wanted_range, self.metrics, goals, values.T)))
        # No metric may be met by having no value, as an empty text has none.
        missing = flags.mean(0)
        bounds = energy.Bounds(np.append(low, [-np.inf] * len(low)), np.append(high, missing))
        self.base = self._base_model_features()
        self.dual = energy.Dual(self.base, bounds)

    def features(self, texts: Sequence[Text], stored_as: str | None = None) -> Array:
        """[texts, metrics], and then whether each value is missing."""
        context = self.context
        columns = [
            context.stored_scores(f"{stored_as}: {metric.identity.label}", texts, metric)
            if stored_as
            else metric.checked_scores(texts, context)
            for metric in self.metrics
        ]
        values = np.array(columns, dtype=float).T
        is_short = np.array([len(words(text.continuation)) < 2 for text in texts])
        values[np.outer(is_short, [metric.needs_words for metric in self.metrics])] = np.nan
        values[[not text.continuation.strip() for text in texts]] = np.nan
        return energy.with_missing_flags(values)

    def prompt(self, number: int, purpose: str) -> Prompt:
        """The fitting prompts in turn, with random streams of their own each time."""
        prompt = self.prompts[number % len(self.prompts)]
        return replace(prompt, id=f"{prompt.id}/{purpose}/{number}")

    def displayed_means(self, features: Array) -> dict[str, float]:
        """The metrics' means, in table units."""
        means = self.dual.means(features).tolist()
        return {m.identity.label: m.display(x) for m, x in zip(self.metrics, means, strict=False)}

    def _base_model_features(self) -> Array:
        prompts = [self.prompt(number, "base") for number in range(_BASE_SAMPLES)]
        sampler = self.context.decoder(PLAIN_SAMPLER)
        assert isinstance(sampler, Sampler)
        groups = self.context.stored_samples("base", prompts, sampler, 1)
        if 2 * sum(has_reasoned(only) for (only,) in groups) > len(groups):
            raise reasoning_error(self.context)
        texts = Text.all_drawn(prompts, groups)
        features = self.features(texts, "base")
        for metric, values in zip(self.metrics, features.T, strict=False):
            if np.isnan(values).all():
                raise metric.valueless(texts[0])
        return features
