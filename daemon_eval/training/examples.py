"""The texts that the offline methods learn from: DAEMON's candidates, or people's judgments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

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

TrainingExample = tuple[str, str | Sequence[int]]  # a prompt, and a continuation or its token ids


@runtime_checkable
class Teacher(Protocol):
    """`sir`, which is what a fitted `daemon` is."""

    candidates: int

    def sampler(self, context: RunContext) -> Sampler: ...

    def features(self, context: RunContext) -> list[TextMetric]: ...

    def log_weights(
        self, texts: Sequence[Text], columns: Sequence[Sequence[float | None]]
    ) -> Array: ...


@dataclass(frozen=True)
class Candidates:
    groups: Sequence[Sequence[TrainingExample]]  # a group for each fitting prompt
    log_weights: Array  # the teacher's: [prompts, candidates]
    features: Array  # the reward's: [prompts, candidates, metrics]
    reward: Reward

    @classmethod
    def of(
        cls, decoder_run: DecoderRun, examples: Sequence[Example], reward: Reward
    ) -> "Candidates":
        """Those of the teacher's fit cost nothing more, unless it went on to draw others."""
        context, prompts = reward.context, reward.prompts
        if decoder_run.needs_fit:
            decoder_run.make_fit(examples, context)
        teacher = checked_teacher(decoder_run, context)
        sampler, count = teacher.sampler(context), teacher.candidates
        texts = Text.all_drawn(
            prompts, context.stored_samples("candidates", prompts, sampler, count)
        )
        columns = [context.stored_scores("weights", texts, m) for m in teacher.features(context)]
        lessons = [(text.prompt, text.token_ids or text.continuation) for text in texts]
        return cls(
            [lessons[first : first + count] for first in range(0, len(lessons), count)],
            teacher.log_weights(texts, columns).reshape(-1, count),
            reward.features(texts, "candidates").reshape(len(prompts), count, -1),
            reward,
        )

    def pick(self, number: int) -> list[TrainingExample]:
        """What the teacher would keep. It picks afresh each time that a prompt comes round."""
        weights = self.log_weights[number % len(self.groups)]
        return [self.group(number)[energy.pick(weights, self._seed(number))]]

    def group(self, number: int) -> Sequence[TrainingExample]:
        return self.groups[number % len(self.groups)]

    def rewards(self, number: int) -> Array:
        """By μ as it is now."""
        return self.reward.dual.rewards(self.features[number % len(self.groups)])

    def pair(self, number: int) -> list[TrainingExample]:
        """The first and the last in a ranking drawn by exp(−μ·f), so a near tie goes either way."""
        group, ranks = self.group(number), energy.race(self.rewards(number), self._seed(number))
        return [group[int(ranks.argmax())], group[int(ranks.argmin())]]

    def _seed(self, number: int) -> int:
        return self.reward.context.request.stream(self.reward.prompt(number, "pick"), "pick")


def checked_teacher(decoder_run: DecoderRun, context: RunContext) -> Teacher:
    if not (isinstance(teacher := decoder_run.fitted(context), Teacher) and teacher.candidates > 1):
        raise UserError(
            f"{decoder_run.name} does not resample among candidates, so it cannot be --teacher. "
            "Use daemon, daemon-paper or sir, with 2 candidates or more."
        )
    return teacher
