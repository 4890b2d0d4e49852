"""What every fit of `sir` needs: the targets, the features of candidates, and a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
    Sampler,
    Text,
    TextMetric,
    UserError,
    check_constraints,
    energy,
    flaws_of_samples,
)
from daemon_eval_plugins.decoders.daemon.sir import Sir, has_several_words, rule_out_empty
from daemon_eval_plugins.decoders.resampler import Resampler

# Tolerances are in standard deviations. A human mean is itself uncertain, and a goal is not.
_MIN_TOLERANCE, _MAX_TOLERANCE, _GOAL_TOLERANCE = 0.03, 0.1, 0.005
_FEW_PROMPTS, _CHECKED_PROMPTS = 64, 128

Groups = Sequence[Sequence[Continuation]]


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

    def __init__(
        self,
        decoder: Resampler,
        examples: Sequence[Example],
        context: Context,
        read: Mapping[str, tuple[list[int], float]] | None = None,
    ) -> None:
        """Measure the human texts. `read` has the ids and log-probability of any, by index."""
        self.label, self.context, self.examples = decoder.identity.label, context, examples
        self.specs = decoder.metric_specs(context)
        self.metrics = decoder.feature_metrics(context)
        self.prompts = [example.as_prompt() for example in examples]
        self.goals = [context.constraints.goals.get(spec) for spec in self.specs]
        self.generated_tokens = self.drawn = self.unfinished = 0
        needs_words = any(metric.needs_words for metric in self.metrics)
        references = [example.reference for example in examples if example.reference]
        self.has_references = bool(references)
        self.one_word = not (needs_words and all(map(has_several_words, references)))
        has_goal = np.array([goal is not None for goal in self.goals])
        standard_error = np.clip(len(examples) ** -0.5, _MIN_TOLERANCE, _MAX_TOLERANCE)
        self.tolerances = np.where(has_goal, _GOAL_TOLERANCE, standard_error)
        self.human = np.zeros((len(examples), len(self.metrics)))
        if matched := [index for index, goal in enumerate(self.goals) if goal is None]:
            texts = [example.as_text() for example in examples]
            for at, (ids, logprob) in (read or {}).items():
                texts[int(at)] = replace(texts[int(at)], token_ids=ids, logprob=logprob)
            metrics = [self.metrics[index] for index in matched]
            self.human[:, matched] = self._features("human", texts, metrics)
        self.bounds = energy.target_bounds(self.metrics, self.goals, self.human)
        missing = np.isnan(self.human).mean(0)
        low, high = np.append(self.bounds.low, missing), np.append(self.bounds.high, missing)
        self.flagged_bounds = energy.Bounds(low, high, np.append(has_goal, [False] * len(missing)))

    def spread(self, most: int) -> slice:
        """Return at most this many of the prompts, evenly spaced."""
        return slice(None, None, -(-len(self.prompts) // most))

    def samples(
        self, purpose: str, sampler: Sampler, count: int, prompts: slice, stream: int = 0
    ) -> Groups:
        """Draw `count` candidates for some prompts. Another `stream` gets other random numbers."""
        chosen, title = self.prompts[prompts], f"{self.label}: {purpose}"
        if stream:
            chosen = [replace(prompt, id=f"{prompt.id}/{stream}") for prompt in chosen]
        groups = self.context.stored_samples(title, chosen, sampler, count)
        self.generated_tokens += sum(each.generated_tokens or 0 for g in groups for each in g)
        self._count_unfinished([each for group in groups for each in group])
        return groups

    def features(self, groups: Groups, prompts: slice, is_pilot: bool = False) -> energy.Array:
        """Return the features of `samples`, as [prompts, candidates, metrics]."""
        texts = Text.all_drawn(self.prompts[prompts], groups)
        features = self._features("candidate", texts, self.metrics)
        if not is_pilot:  # The search tries settings at which every text may be empty.
            energy.check_measured(texts, self.metrics, features)
        return features.reshape(len(groups), len(groups[0]), -1)

    def draw(
        self,
        purpose: str,
        sampler: Sampler,
        count: int,
        prompts: slice = slice(None),
        stream: int = 0,
    ) -> energy.Array:
        """Draw `samples`, and return their `features`. Single candidates are a pilot's."""
        groups = self.samples(purpose, sampler, count, prompts, stream)
        return self.features(groups, prompts, is_pilot=count == 1)

    def for_all_prompts(self, features: energy.Array, prompts: slice) -> energy.Array:
        """Move some prompts' features to where all the prompts' would be, by a control variate.

        Where the human texts of these prompts score high, the model's tend to as well.
        """
        human = energy.gaps(self.human, energy.means(self.human))[prompts]
        own, centred = energy.gaps(features, energy.means(features)).mean(1), human - human.mean(0)
        slopes = (own * centred).sum(0) / np.maximum((centred**2).sum(0), 1e-100)
        moved: energy.Array = features - slopes.clip(0, 1) * human.mean(0)
        return moved

    def flaws(self, groups: Groups, base: Sampler, prompts: slice) -> list[str]:
        """Return what is wrong with each prompt's first candidate, and not with the base's."""
        examples = self.examples[prompts][:_CHECKED_PROMPTS]
        own = [group[0].text for group in groups[: len(examples)]]
        check = partial(flaws_of_samples, examples, own, context=self.context)
        # On documents the base is only needed to excuse a flaw.
        if not self.has_references or not (
            self.context.request.stop_at_eos or check([each.reference for each in examples])
        ):
            return []
        first = slice(0, prompts.step * len(examples), prompts.step)
        return check([only.text for (only,) in self.samples("base", base, 1, first)])

    def constraints(self, solution: energy.Solution, tolerances: energy.Array) -> list[Constraint]:
        """Return what a solution reaches on each metric, and whether that meets its target."""
        constraints = []
        for index, metric in enumerate(self.metrics):
            target, reached = (
                metric.display(float(x[index])) for x in (solution.targets, solution.reached)
            )
            mu, name = float(solution.mu[index]), metric.identity.label
            met = bool(abs(solution.miss[index]) <= tolerances[index])
            constraints.append(Constraint(name, target, reached, mu, met, self.goals[index]))
        return constraints

    def report(
        self, solution: energy.Solution, proposal: Mapping[str, object], candidates: int
    ) -> Fit:
        """Return the `Fit` of a resampler. Any μ past the metrics' own is for a missing flag."""
        constraints, count = self.constraints(solution, self.tolerances), len(self.metrics)
        notes = [self._remedy(each, candidates) for each in constraints if not each.met]
        parameters = {
            **proposal,
            "candidates": candidates,
            "metrics": [metric.identity.spec for metric in self.metrics],
            "mu": solution.mu[:count].tolist(),
            "missing": solution.mu[count:].tolist() or None,
            "one_word": self.one_word,
            "targets": solution.targets[:count].tolist(),
        }
        size = solution.effective_sample_size
        return Fit(parameters, constraints, size, self.generated_tokens, notes + self.notes)

    @property
    def notes(self) -> list[str]:
        """What the user should know about the candidates that were drawn."""
        if not self.unfinished:
            return []
        return [
            f"{self.unfinished} of {self.drawn} candidates never finished their reasoning, and "
            "count as empty. Raise --max-new-tokens."
        ]

    def _remedy(self, missed: Constraint, candidates: int) -> str:
        other = "a larger --fit-size" if len(self.prompts) < _FEW_PROMPTS else "another proposal"
        remedy = (
            f"More candidates (candidates={2 * candidates}), {other}, or fewer constraints "
            "may help."
            if missed.mu
            else "It never differs between a prompt's candidates, so resampling cannot "
            "move it. Change the proposal, or leave it out of --constrain."
        )
        reached = f"{missed.reached:.4g} for {missed.target:.4g}"
        return f"{missed.metric} is out of reach: {reached}. {remedy}"

    def _count_unfinished(self, candidates: Sequence[Continuation]) -> None:
        self.drawn += len(candidates)
        self.unfinished += sum(UNFINISHED in each.details for each in candidates)
        if self.drawn >= len(self.prompts) and self.unfinished == self.drawn:
            raise UserError(
                f"The model was still reasoning after {self.context.request.max_new_tokens} tokens "
                "in every candidate, so there is no answer to fit. Raise --max-new-tokens."
            )

    def _features(
        self, kind: str, texts: Sequence[Text], metrics: Sequence[TextMetric]
    ) -> energy.Array:
        features = energy.measure(texts, metrics, self.context, f"{self.label}: {kind}")
        return rule_out_empty(texts, features, self.one_word)
