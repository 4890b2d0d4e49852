"""Sampling-importance-resampling, which is the paper's Algorithm 2."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daemon_eval import (
    Context,
    Continuation,
    Example,
    HumanLikelihood,
    Prompt,
    Register,
    Spec,
    Text,
    UserError,
    energy,
    hookimpl,
    score_references,
    words,
)
from daemon_eval_plugins.decoders.resampler import Resampler


@dataclass(kw_only=True)
class Sir(Resampler):
    """Draws candidates from a proposal, and picks one with probability softmax(−μ·f).

    Attributes:
        mu: The weight of each metric.
        metrics: The metrics' SPECs. By default they are the run's constraints.
        targets: The values that stand in for missing ones. By default they are 0.
        missing: The energy that is added where each metric's value is missing.
        one_word: Whether a one-word text may be picked while there is a longer one.
    """

    mu: tuple[float, ...]
    metrics: tuple[str, ...] | None = None
    targets: tuple[float, ...] | None = None
    missing: tuple[float, ...] | None = None
    one_word: bool = True

    def metric_specs(self, context: Context) -> Sequence[str]:
        return context.constraints.specs if self.metrics is None else self.metrics

    def check(self, context: Context) -> None:
        super().check(context)
        specs = self.metric_specs(context)
        if {len(each or self.mu) for each in (self.mu, self.targets, self.missing)} != {len(specs)}:
            raise UserError(
                f"sir needs one value of mu, and of any targets, for each of {', '.join(specs)}. "
                "Write, for example, sir:metrics=[seq-rep-4,coherence],mu=[50,-10]."
            )

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        groups, texts = self.draw(prompts, context)
        log_weights = self._log_weights(texts, context).reshape(len(prompts), -1)
        picked = []
        for prompt, group, weights in zip(prompts, groups, log_weights, strict=True):
            index = energy.pick(weights, context.request.stream(prompt, "pick"))
            winner = group[index].costing(group)
            picked.append(
                replace(winner, details={**winner.details, "log_weights": weights.tolist()})
            )
        return self._redraw_empty(prompts, picked, context)

    def _redraw_empty(
        self, prompts: Sequence[Prompt], picked: list[Continuation], context: Context
    ) -> list[Continuation]:
        """Draw again with no bias on ending, for each prompt whose candidates were all empty."""
        spec = Spec.parse(self.proposal)
        empty = [index for index, each in enumerate(picked) if not each.text.strip()]
        if empty and spec.name == "biased" and "end" in spec.options:
            without_end_bias = replace(self, proposal=str(spec.without("end")))
            again = without_end_bias.generate([prompts[index] for index in empty], context)
            for index, second in zip(empty, again, strict=True):
                first = picked[index]
                details = {**second.details, "log_weights": first.details["log_weights"]}
                picked[index] = replace(second.costing([first, second]), details=details)
        return picked

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: Context
    ) -> list[HumanLikelihood] | None:
        if not (self.one_word or all(has_several_words(example.reference) for example in examples)):
            return None
        scored = score_references(examples, self.sampler(context).request(context), context)
        if scored is None:
            return None
        human = [
            Text.scored(example.as_prompt(), example.reference, likelihood)
            for example, likelihood in zip(examples, scored, strict=True)
        ]
        candidates = np.array([each.details["log_weights"] for each in generated])
        gains = energy.log_gains(self._log_weights(human, context), candidates)
        return list(map(HumanLikelihood.of, scored, *gains, strict=True))

    def _log_weights(self, texts: Sequence[Text], context: Context) -> energy.Array:
        metrics = self.feature_metrics(context)
        return self.log_weights(texts, energy.measure(texts, metrics, context))

    def log_weights(self, texts: Sequence[Text], features: energy.Array) -> energy.Array:
        """Return the texts' log-weights, given their scores as [texts, `feature_metrics`]."""
        zeros = [0.0] * len(self.mu)
        mu = np.array([*self.mu, *(self.missing or zeros)])
        targets = np.array([*(self.targets or zeros), *zeros])
        flagged = energy.with_missing_flags(rule_out_empty(texts, features, self.one_word))
        return energy.log_weights(flagged, mu, targets)


def has_several_words(text: str) -> bool:
    """Tell whether a text has two words or more. One word would meet any bound on repetition."""
    return len(words(text)) > 1


def rule_out_empty(texts: Sequence[Text], features: energy.Array, one_word: bool) -> energy.Array:
    """Set the features of empty texts to infinity, and of one-word texts unless `one_word`."""
    may_win = str.strip if one_word else has_several_words
    features[[not may_win(text.continuation) for text in texts]] = np.inf
    return features


@hookimpl
def register_decoders(register: Register) -> None:
    register("sir", Sir)
