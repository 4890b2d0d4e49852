"""Running a trainer: watching the metrics, stopping at the targets, and resuming."""

import json
import math
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm
from transformers import TrainerCallback

from daemon_eval.api.text import Text
from daemon_eval.energy import Array
from daemon_eval.training.reward import Reward
from daemon_eval.training.trainers import TrainerSetup
from daemon_eval.util.oom_retry import all_at_once
from daemon_eval.util.progress import bar

_LOOKS, _MOST_STEPS_UNSEEN = 8, 32
_GLANCE, _CLOSE_LOOK = 64, 256  # samples
_IN_THE_STATE = "daemon-eval"


@dataclass
class History:
    """Plain data. A look has its step, its distance from the targets, and the metrics' means."""

    looks: list[dict[str, Any]] = field(default_factory=list)
    kept: int = 0  # the step whose weights are the result
    steps: int = 0  # those taken
    arrived: bool = False


class EarlyStopping(TrainerCallback):
    def __init__(self, course: TrainerSetup, reward: Reward | None) -> None:
        self.course, self.reward, self.history = course, reward, History()
        self.advance: Callable[[int], object] = lambda _: None
        self.every = min(math.ceil(course.recipe.steps / _LOOKS), _MOST_STEPS_UNSEEN)
        if reward:
            self._record(reward, reward.base)

    def train(self, trainer: Any) -> History:
        """From the latest whole checkpoint, if any. It leaves the kept weights in the policy."""
        recipe, latest = self.course.recipe, self._resume()
        history, progress = self.history, self.course.policy.context.cache.progress
        if not history.arrived and history.steps < recipe.steps:
            trainer.add_callback(self)
            with bar(recipe.method, recipe.steps, progress) as self.advance:
                self.advance(history.steps)
                with all_at_once():
                    trainer.train(resume_from_checkpoint=latest)
        trainer._load_from_checkpoint(f"{self.course.folder}/checkpoint-{self._kept_update}")
        return history

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        recipe, history = self.course.recipe, self.history
        history.steps, within_batch = divmod(state.global_step, recipe.reuse)
        if within_batch:
            return
        self.advance(1)
        if history.steps % self.every and history.steps < recipe.steps:
            return
        if self.reward and recipe.uses_candidates:
            self._look(self.reward)
        else:
            history.kept = history.steps
            if self.reward:
                self._record(self.reward, self.reward.dual.recent[-_GLANCE:])
        state.best_global_step = self._kept_update  # which the trainer then does not delete
        state.stateful_callbacks[_IN_THE_STATE] = {
            "history": vars(history),
            "reward": self.reward and self.reward.dual.state(),
        }
        control.should_save = True
        control.should_training_stop |= history.arrived

    @property
    def _kept_update(self) -> int:
        return self.history.kept * self.course.recipe.reuse

    def _look(self, reward: Reward) -> None:
        """The latest weights are kept, unless earlier ones were nearer by more than chance."""
        history, first = self.history, (len(self.history.looks) - 1) * _GLANCE
        features = self._draw(reward, range(first, first + _GLANCE), "glance")
        if reward.dual.distance(features) < _chance(_GLANCE):
            more = self._draw(reward, range(first + _GLANCE, first + _CLOSE_LOOK), "close look")
            features = np.concatenate([features, more])
            history.arrived = reward.dual.distance(features) < _chance(_CLOSE_LOOK)
        reward.dual.observe(features)
        self._record(reward, features)
        distances = [look["distance"] for look in history.looks[1:]]
        if history.arrived or distances[-1] < min(distances) + _chance(_GLANCE):
            history.kept = history.steps

    def _draw(self, reward: Reward, numbers: range, purpose: str) -> Array:
        prompts = [reward.prompt(number, purpose) for number in numbers]
        return reward.features(list(map(Text.drawn, prompts, self.course.policy.sample(prompts))))

    def _record(self, reward: Reward, features: Array) -> None:
        step, distance = self.history.steps, reward.dual.distance(features)
        self.history.looks.append(
            {"step": step, "distance": distance, "means": reward.shown(features)}
        )
        if reward.context.cache.progress:
            tqdm.write(f"step {step}: {distance:.2f} standard deviations to go", sys.stderr)

    def _resume(self) -> str | None:
        """A checkpoint's state is written last, so one without it was cut short."""
        folders = Path(self.course.folder).glob("checkpoint-*")
        for folder in sorted(folders, key=lambda path: -int(path.name.partition("-")[2])):
            try:
                state = json.loads((folder / "trainer_state.json").read_bytes())
            except (OSError, ValueError):
                shutil.rmtree(folder)
                continue
            ours = state["stateful_callbacks"][_IN_THE_STATE]
            self.history = History(**ours["history"])
            if self.reward:
                self.reward.dual.restore(ours["reward"])
            return str(folder)
        return None


def _chance(samples: int) -> float:
    """A distance that so few samples often show for a model that is on target."""
    return 1 / math.sqrt(samples)
