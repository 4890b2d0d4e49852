"""What every way of fitting `sir` needs: features of human and model texts, and a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daemon_eval import (
    Constraint,
    Context,
    Continuation,
    Decoder,
    Example,
    Fit,
    Prompt,
    Sampler,
    Text,
    UserError,
    energy,
)
from daemon_eval_plugins.decoders.sir import Resampler, Sir, as_features

_TOLERATED_MISS = 0.03  # standard deviations; the mean of 1,000 texts is no surer than this


@dataclass(kw_only=True)
class FittedResampler(Resampler):
    def check(self, context: Context) -> None:
        if not context.constraints:
            raise UserError(
                f"{self.identity.label} has no metric to fit. Add one with --constrain."
            )
        super().check(context)

    def with_fit(self, parameters: Mapping[str, Any], context: Context) -> Decoder:
        return Sir(**parameters)

    def generate(self, prompts: Sequence[Prompt], context: Context) -> Sequence[Continuation | str]:
        raise UserError(f"{self.identity.label} must be fitted before it can generate.")


class Evidence:
    """The human features of the fitting examples, and candidates for their prompts on demand."""

    def __init__(self, decoder: Resampler, examples: Sequence[Example], context: Context) -> None:
        self.decoder, self.context, self.metrics = decoder, context, decoder.features(context)
        self.prompts = [example.as_prompt() for example in examples]
        self.generated_tokens = 0
        self.human = self._features("human", [example.as_text() for example in examples])
        for metric, column in zip(self.metrics, self.human.T, strict=True):
            if np.isnan(column).all():
                raise metric.fault("has no value for any human text. Leave it out of --constrain.")
        self.targets: energy.Array = np.nanmean(self.human, axis=0)

    def draw(
        self, purpose: str, sampler: Sampler, count: int, prompts: int | None = None
    ) -> energy.Array:
        """The features of `count` candidates for each of the first prompts."""
        chosen, title = self.prompts[:prompts], f"{self.decoder.identity.label}: {purpose}"
        groups = self.context.stored_samples(title, chosen, sampler, count)
        self.generated_tokens += sum(each.generated_tokens or 0 for g in groups for each in g)
        texts = Text.all_drawn(chosen, groups)
        return self._features("candidate", texts).reshape(len(chosen), count, -1)

    def report(self, solution: energy.Solution, temperature: float | None) -> Fit:
        """Any values of μ past the metrics' own are for their missing values."""
        constraints, notes, count = [], [], len(self.metrics)
        for index, metric in enumerate(self.metrics):
            target, reached = (
                metric.display(float(x[index])) for x in (self.targets, solution.reached)
            )
            mu, name = float(solution.mu[index]), metric.identity.label
            met = bool(abs(solution.miss[index]) <= _TOLERATED_MISS)
            constraints.append(Constraint(name, target, reached, mu, met))
            if not met:
                remedy = (
                    f"More candidates (candidates={2 * self.decoder.candidates}), another "
                    "temperature or proposal, or fewer constraints may help."
                    if mu
                    else "It never differs between a prompt's candidates, so resampling cannot "
                    "move it. Change the proposal, or leave it out of --constrain."
                )
                notes.append(f"{name} is out of reach: {reached:.4g} for {target:.4g}. {remedy}")
        parameters = {
            "proposal": self.decoder.proposal,
            "temperature": temperature,
            "candidates": self.decoder.candidates,
            "metrics": [metric.identity.spec for metric in self.metrics],
            "mu": solution.mu[:count].tolist(),
            "missing": solution.mu[count:].tolist() or None,
            "targets": self.targets.tolist(),
        }
        size = solution.effective_sample_size
        return Fit(parameters, constraints, size, self.generated_tokens, notes)

    def _features(self, kind: str, texts: Sequence[Text]) -> energy.Array:
        label = self.decoder.identity.label
        columns = [
            self.context.stored_scores(f"{label}: {kind} {metric.identity.label}", texts, metric)
            for metric in self.metrics
        ]
        return as_features(texts, columns)
