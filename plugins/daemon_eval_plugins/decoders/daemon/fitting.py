"""What every fit of `sir` needs: the targets, the features of candidates, and a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daemon_eval import (
    UNFINISHED,
    Constraint,
    Context,
    Continuation,
    Decoder,
    Example,
    Fit,
    Prompt,
    Text,
    TextMetric,
    UserError,
    check_constraints,
    energy,
)
from daemon_eval_plugins.decoders.daemon.search_space import Proposal
from daemon_eval_plugins.decoders.daemon.sir import Sir, has_several_words, rule_out_empty
from daemon_eval_plugins.decoders.resampler import Resampler, sampler_at

# Tolerances are in standard deviations. A human mean is itself uncertain, and a goal is not.
_MIN_TOLERANCE, _MAX_TOLERANCE, _GOAL_TOLERANCE = 0.03, 0.1, 0.005
_FEW_PROMPTS = 64


@dataclass(kw_only=True)
class FittedResampler(Resampler):
    """A decoder that becomes a `sir` once it is fitted."""

    def check(self, context: Context) -> None:
        check_constraints(self.identity.label, context)
        super().check(context)

    def with_fit(self, parameters: Mapping[str, Any], context: Context) -> Decoder:
        return Sir(**parameters)

    def generate(self, prompts: Sequence[Prompt], context: Context) -> Sequence[Continuation | str]:
        raise UserError(f"{self.identity.label} must be fitted before it can generate.")


class FitData:
    """The targets of a fit, and its source of candidates for the fitting prompts.

    Attributes:
        one_word: Whether a one-word candidate may be picked.
        tolerances: The miss that still meets each target, in standard deviations.
        human: The human texts' features. They are 0 for a metric that has a goal.
        bounds: The range of each metric's mean.
        flagged_bounds: Those ranges, followed by the targets of the missing flags.
    """

    def __init__(self, decoder: Resampler, examples: Sequence[Example], context: Context) -> None:
        self.label, self.context = decoder.identity.label, context
        self.metrics = decoder.feature_metrics(context)
        self.prompts = [example.as_prompt() for example in examples]
        self.goals = [context.constraints.goals.get(spec) for spec in decoder.metric_specs(context)]
        self.generated_tokens = self.drawn = self.unfinished = 0
        needs_words = any(metric.needs_words for metric in self.metrics)
        references = [example.reference for example in examples if example.reference]
        self.one_word = not (needs_words and all(map(has_several_words, references)))
        has_goal = np.array([goal is not None for goal in self.goals])
        standard_error = np.clip(len(examples) ** -0.5, _MIN_TOLERANCE, _MAX_TOLERANCE)
        self.tolerances = np.where(has_goal, _GOAL_TOLERANCE, standard_error)
        self.human = np.zeros((len(examples), len(self.metrics)))
        if matched := [index for index, goal in enumerate(self.goals) if goal is None]:
            texts = [example.as_text() for example in examples]
            metrics = [self.metrics[index] for index in matched]
            self.human[:, matched] = self._features("human", texts, metrics)
        self.bounds = energy.target_bounds(self.metrics, self.goals, self.human)
        missing = np.isnan(self.human).mean(0)
        low, high = np.append(self.bounds.low, missing), np.append(self.bounds.high, missing)
        self.flagged_bounds = energy.Bounds(low, high, np.append(has_goal, [False] * len(missing)))

    def draw(
        self,
        purpose: str,
        proposal: Proposal,
        count: int,
        prompts: slice = slice(None),
        stream: int = 0,
    ) -> energy.Array:
        """Draw `count` candidates for each prompt, and return their features.

        Draws with another `stream` get other random numbers.
        """
        chosen, title = self.prompts[prompts], f"{self.label}: {purpose}"
        if stream:
            chosen = [replace(prompt, id=f"{prompt.id}/{stream}") for prompt in chosen]
        sampler = sampler_at(proposal.spec, proposal.temperature, self.context)
        groups = self.context.stored_samples(title, chosen, sampler, count)
        self.generated_tokens += sum(each.generated_tokens or 0 for g in groups for each in g)
        self._count_unfinished([each for group in groups for each in group], count)
        texts = Text.all_drawn(chosen, groups)
        features = self._features("candidate", texts, self.metrics)
        if count > 1:  # The proposal search draws single candidates, which may all be empty.
            energy.check_measured(texts, self.metrics, features)
        return features.reshape(len(chosen), count, -1)

    def report(self, solution: energy.Solution, proposal: Proposal, candidates: int) -> Fit:
        """Return the `Fit` of a solution. Any μ past the metrics' own is for a missing flag."""
        constraints, notes, count = [], [], len(self.metrics)
        other = "a larger --fit-size" if len(self.prompts) < _FEW_PROMPTS else "another proposal"
        for index, metric in enumerate(self.metrics):
            target, reached = (
                metric.display(float(x[index])) for x in (solution.targets, solution.reached)
            )
            mu, name = float(solution.mu[index]), metric.identity.label
            met = bool(abs(solution.miss[index]) <= self.tolerances[index])
            constraints.append(Constraint(name, target, reached, mu, met, self.goals[index]))
            if not met:
                remedy = (
                    f"More candidates (candidates={2 * candidates}), {other}, or fewer constraints "
                    "may help."
                    if mu
                    else "It never differs between a prompt's candidates, so resampling cannot "
                    "move it. Change the proposal, or leave it out of --constrain."
                )
                notes.append(f"{name} is out of reach: {reached:.4g} for {target:.4g}. {remedy}")
        if self.unfinished:
            notes.append(
                f"{self.unfinished} of {self.drawn} candidates never finished their reasoning, and "
                "count as empty. Raise --max-new-tokens."
            )
        parameters = {
            "proposal": proposal.spec,
            "temperature": proposal.temperature,
            "candidates": candidates,
            "metrics": [metric.identity.spec for metric in self.metrics],
            "mu": solution.mu[:count].tolist(),
            "missing": solution.mu[count:].tolist() or None,
            "one_word": self.one_word,
            "targets": solution.targets[:count].tolist(),
        }
        size = solution.effective_sample_size
        return Fit(parameters, constraints, size, self.generated_tokens, notes)

    def _count_unfinished(self, candidates: Sequence[Continuation], count: int) -> None:
        self.drawn += len(candidates)
        self.unfinished += sum(UNFINISHED in each.details for each in candidates)
        if count > 1 and self.unfinished == self.drawn:
            raise UserError(
                f"The model was still reasoning after {self.context.request.max_new_tokens} tokens "
                "in every candidate, so there is no answer to fit. Raise --max-new-tokens."
            )

    def _features(
        self, kind: str, texts: Sequence[Text], metrics: Sequence[TextMetric]
    ) -> energy.Array:
        features = energy.measure(texts, metrics, self.context, f"{self.label}: {kind}")
        return rule_out_empty(texts, features, self.one_word)
