"""The reward −μ·f, with its targets measured on the fitting examples."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from daemon_eval import energy
from daemon_eval.api.constraints import feature_metric, pursued_constraints
from daemon_eval.api.decoder import Sampler
from daemon_eval.api.example import Example
from daemon_eval.api.reasoning import has_reasoned
from daemon_eval.api.request import Continuation, Prompt
from daemon_eval.api.text import Text
from daemon_eval.energy import Array
from daemon_eval.harness.sample_check import flaws_of_samples
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.presets import PLAIN_SAMPLER
from daemon_eval.util.errors import UserError
from daemon_eval.util.words import words

_BASE_SAMPLES, _CHECKED_SAMPLES = 128, 64


def reasoning_error(context: RunContext) -> UserError:
    """Return the error for a model that reasons before it answers."""
    return UserError(
        f"{context.model.name} reasons before it answers, and tune cannot train through "
        "reasoning. Use a model whose chat template can turn thinking off, and leave it off."
    )


class Reward:
    """The features of texts, and a μ that follows them. The base model scores entropy."""

    def __init__(self, examples: Sequence[Example], context: RunContext) -> None:
        self.context, self.prompts = context, [example.as_prompt() for example in examples]
        self.examples = examples
        specs = pursued_constraints(context)
        self.metrics = [feature_metric(spec, context) for spec in specs]
        goals = list(map(context.constraints.goals.get, specs))
        human = self.features([example.as_text() for example in examples], "human:")
        values, flags = np.split(human, 2, axis=1)
        targets = energy.target_bounds(self.metrics, goals, values)
        # Values may be missing no more often than people's, or empty texts would meet any target.
        low = np.append(targets.low, [-np.inf] * len(goals))
        bounds = energy.Bounds(low, np.append(targets.high, flags.mean(0)))
        self.base = self._base_model_features()
        self.dual = energy.DualAscent(self.base, bounds)

    def features(self, texts: Sequence[Text], title: str | None = None) -> Array:
        """Score the texts, and append their missing flags. An empty text has no values."""
        values = energy.measure(texts, self.metrics, self.context, title)
        is_short = np.array([len(words(text.continuation)) < 2 for text in texts])
        values[np.outer(is_short, [metric.needs_words for metric in self.metrics])] = np.nan
        values[[not text.continuation.strip() for text in texts]] = np.nan
        return energy.with_missing_flags(values)

    def prompt(self, number: int, purpose: str) -> Prompt:
        """Return the fitting prompts in turn, each time with random streams of its own."""
        prompt = self.prompts[number % len(self.prompts)]
        return replace(prompt, id=f"{prompt.id}/{purpose}/{number}")

    def flaws(self, draw: Callable[[Sequence[Prompt]], Sequence[Continuation]]) -> list[str]:
        """Return what is wrong with the texts that `draw` writes, and not with the base model's."""
        examples = self.examples[:_CHECKED_SAMPLES]
        # A goal may ask for just such texts.
        if self.context.constraints.goals:
            return []
        drawn = draw([self.prompt(number, "base") for number in range(len(examples))])
        own, base = [each.text for each in drawn], self._base_texts[: len(examples)]
        return flaws_of_samples(examples, own, base, self.context)

    def displayed_means(self, features: Array) -> dict[str, float]:
        """Return each metric's mean, in table units."""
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
        self._base_texts = [text.continuation for text in texts]
        features = self.features(texts, "base:")
        energy.check_measured(texts, self.metrics, features)
        return features
