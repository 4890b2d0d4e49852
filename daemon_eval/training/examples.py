"""The teacher's candidates, which `risk`, `dpo` and `distill` learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from daemon_eval import energy
from daemon_eval.api.decoder import Sampler
from daemon_eval.api.example import Example
from daemon_eval.api.metric import TextMetric
from daemon_eval.api.text import Text
from daemon_eval.energy import Array
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.runtime.context import RunContext
from daemon_eval.training.reward import Reward
from daemon_eval.util.errors import UserError

_CANDIDATES = 4  # This many are drawn from a teacher that writes one.

# An example is a prompt, with a continuation or its token ids.
TrainingExample = tuple[str, str | Sequence[int]]


@runtime_checkable
class Teacher(Protocol):
    """A decoder that resamples among candidates, as `sir` does."""

    @property
    def candidates(self) -> int: ...

    def sampler(self, context: RunContext) -> Sampler: ...

    def feature_metrics(self, context: RunContext) -> list[TextMetric]: ...

    def log_weights(self, texts: Sequence[Text], features: Array) -> Array: ...


@dataclass(frozen=True)
class _SamplerTeacher:
    """A fitted sampler as a teacher. Any of its texts but an empty one is as good a pick."""

    fitted: Sampler
    candidates: int = _CANDIDATES

    def sampler(self, context: RunContext) -> Sampler:
        return self.fitted

    def feature_metrics(self, context: RunContext) -> list[TextMetric]:
        return []

    def log_weights(self, texts: Sequence[Text], features: Array) -> Array:
        return energy.log_weights(
            np.array([[0 if text.continuation.strip() else np.inf] for text in texts]),
            *np.zeros((2, 1)),
        )


@dataclass(frozen=True)
class Candidates:
    """A group of candidates for each fitting prompt. The rows of a dataset cycle through them."""

    groups: Sequence[Sequence[TrainingExample]]
    log_weights: Array  # These are the teacher's, as [prompts, candidates].
    features: Array  # These are the reward's, as [prompts, candidates, metrics].
    reward: Reward

    @classmethod
    def draw(
        cls, decoder_run: DecoderRun, examples: Sequence[Example], reward: Reward
    ) -> Candidates:
        """Fit the teacher if it needs it, and draw its candidates or reuse those of its fit."""
        context, prompts = reward.context, reward.prompts
        if decoder_run.needs_fit:
            decoder_run.make_fit(examples, context)
        teacher = checked_teacher(decoder_run, context)
        sampler, count = teacher.sampler(context), teacher.candidates
        texts = Text.all_drawn(
            prompts, context.stored_samples("candidates", prompts, sampler, count)
        )
        metrics = teacher.feature_metrics(context)
        features = energy.measure(texts, metrics, context, "weights:")
        drawn = [(text.prompt, text.token_ids or text.continuation) for text in texts]
        return cls(
            [drawn[first : first + count] for first in range(0, len(drawn), count)],
            teacher.log_weights(texts, features).reshape(-1, count),
            reward.features(texts, "candidates:").reshape(len(prompts), count, -1),
            reward,
        )

    def pick(self, row: int) -> list[TrainingExample]:
        """Return the candidate that the teacher would keep. It picks afresh for each row."""
        weights = self.log_weights[row % len(self.groups)]
        return [self.group(row)[energy.pick(weights, self._seed(row))]]

    def group(self, row: int) -> Sequence[TrainingExample]:
        """Return all the candidates of a row's prompt."""
        return self.groups[row % len(self.groups)]

    def rewards(self, row: int) -> Array:
        """Return the rewards of a row's candidates, by the present μ."""
        return self.reward.dual.rewards(self.features[row % len(self.groups)])

    def pair(self, row: int) -> list[TrainingExample]:
        """Return the first and last of a ranking drawn by exp(−μ·f). A near tie goes either way."""
        group = self.group(row)
        ranks = energy.gumbel_scores(self.rewards(row), self._seed(row))
        return [group[int(ranks.argmax())], group[int(ranks.argmin())]]

    def _seed(self, row: int) -> int:
        return self.reward.context.request.stream(self.reward.prompt(row, "pick"), "pick")


def checked_teacher(decoder_run: DecoderRun, context: RunContext) -> Teacher:
    """Return the fitted decoder, or raise `UserError` unless it resamples or was fitted."""
    teacher = decoder_run.fitted_decoder(context)
    if decoder_run.saved and isinstance(teacher, Sampler):
        return _SamplerTeacher(teacher)
    if not (isinstance(teacher, Teacher) and teacher.candidates > 1):
        raise UserError(
            f"{decoder_run.name} does not resample among candidates, so it cannot be --teacher. "
            "Use daemon, or daemon-paper or sir with 2 candidates or more."
        )
    return teacher
