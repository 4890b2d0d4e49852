"""Sampling-importance-resampling: the paper's Algorithm 2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Ge

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Decoder,
    Example,
    HumanLikelihood,
    Prompt,
    Register,
    Sampler,
    Spec,
    Text,
    TextMetric,
    UserError,
    energy,
    feature_metric,
    hookimpl,
    score_references,
    words,
)
from daemon_eval_plugins.decoders.daemon.biased import sampler_at


@dataclass(kw_only=True)
class Resampler(Decoder):
    """A decoder that draws candidates from a proposal, and keeps one by their metrics."""

    candidates: Annotated[int, Ge(1)] = 8
    proposal: str = "sample"
    temperature: Annotated[float, Ge(0)] | None = None  # in place of the proposal's own

    @property
    def width(self) -> int:
        return self.candidates

    @property
    def has_temperature(self) -> bool:
        """Whether the user chose one, here or in the proposal."""
        own = Spec.parse(self.proposal).options if self.proposal else {}
        return self.temperature is not None or "temperature" in own

    def metric_specs(self, context: Context) -> Sequence[str]:
        return context.constraints.specs

    def aims(self, context: Context) -> Sequence[str]:
        return [*self.metric_specs(context), *self.sampler(context).aims(context)]

    def features(self, context: Context) -> list[TextMetric]:
        return [feature_metric(spec, context) for spec in self.metric_specs(context)]

    def sampler(self, context: Context) -> Sampler:
        return sampler_at(self.proposal, self.temperature, context)

    def draw(
        self, prompts: Sequence[Prompt], context: Context
    ) -> tuple[list[list[Continuation]], list[Text]]:
        """Each prompt's candidates, and all of them in a row for the metrics."""
        request = replace(self.sampler(context).request(context), count=self.candidates)
        groups = context.sample(prompts, request)
        return groups, Text.all_drawn(prompts, groups)

    def needs(self, context: Context) -> set[Ability]:
        return self.sampler(context).needs(context)

    def check(self, context: Context) -> None:
        for part in (self.sampler(context), *self.features(context)):
            part.check(context)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        parts = (self.sampler(context), *self.features(context))
        return {"parts": [part.signature(context) for part in parts]}


@dataclass(kw_only=True)
class Sir(Resampler):
    """Draws candidates from a proposal, and picks one with probability softmax(−μ·f)."""

    mu: tuple[float, ...]
    metrics: tuple[str, ...] | None = None  # by default, the run's constraints
    targets: tuple[float, ...] | None = None  # stand in for missing values; by default 0
    missing: tuple[float, ...] | None = None  # the energy added for each missing value
    one_word: bool = True  # if not, such a text is picked only where there is no other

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
        """A prompt whose candidates all ended at once is drawn again, with no bias on ending."""
        spec = Spec.parse(self.proposal)
        silent = [index for index, each in enumerate(picked) if not each.text.strip()]
        if silent and spec.name == "biased" and "end" in spec.options:
            unhurried = replace(self, proposal=str(spec.without("end")))
            again = unhurried.generate([prompts[index] for index in silent], context)
            for index, second in zip(silent, again, strict=True):
                first = picked[index]
                details = {**second.details, "log_weights": first.details["log_weights"]}
                picked[index] = replace(second.costing([first, second]), details=details)
        return picked

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: Context
    ) -> list[HumanLikelihood] | None:
        if not (self.one_word or all(has_words(example.reference) for example in examples)):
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
        return list(map(HumanLikelihood.of, scored, *gains))

    def _log_weights(self, texts: Sequence[Text], context: Context) -> energy.Array:
        columns = [metric.checked_scores(texts, context) for metric in self.features(context)]
        return self.log_weights(texts, columns)

    def log_weights(
        self, texts: Sequence[Text], columns: Sequence[Sequence[float | None]]
    ) -> energy.Array:
        """`columns` holds the texts' values of each of `features`."""
        zeros = [0.0] * len(self.mu)
        mu = np.array([*self.mu, *(self.missing or zeros)])
        targets = np.array([*(self.targets or zeros), *zeros])
        return energy.log_weights(
            energy.with_missing_flags(as_features(texts, columns, self.one_word)), mu, targets
        )


def has_words(text: str) -> bool:
    """Two or more. A single word cannot repeat, so it would meet any low target for repetition."""
    return len(words(text)) > 1


def as_features(
    texts: Sequence[Text], columns: Sequence[Sequence[float | None]], one_word: bool
) -> energy.Array:
    features = np.array(columns, dtype=float).T
    may_win = str.strip if one_word else has_words
    features[[not may_win(text.continuation) for text in texts]] = np.inf
    return features


@hookimpl
def register_decoders(register: Register) -> None:
    register("sir", Sir)
