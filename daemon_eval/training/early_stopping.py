"""The callback that checks the metrics during training, stops at the targets, and resumes."""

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

_CHECKS, _MAX_STEPS_BETWEEN_CHECKS = 8, 32
_CHECK_SAMPLES, _CONFIRM_SAMPLES = 64, 256
_STATE_KEY = "daemon-eval"


@dataclass
class History:
    """The progress of a training. training.json and the checkpoints store it by field name.

    Attributes:
        looks: For each check, its step, its distance from the targets, the metrics' means, and any
            flaws of its samples.
        kept: The step whose weights are the result.
        steps: The number of steps taken.
        arrived: Whether the targets were met.
    """

    looks: list[dict[str, Any]] = field(default_factory=list)
    kept: int = 0
    steps: int = 0
    arrived: bool = False


class EarlyStopping(TrainerCallback):
    """Saves a checkpoint at each check, and stops the trainer once the targets are met."""

    def __init__(self, setup: TrainerSetup, reward: Reward | None) -> None:
        self.setup, self.reward, self.history = setup, reward, History()
        self.advance: Callable[[int], object] = lambda _: None
        self.interval = min(math.ceil(setup.config.steps / _CHECKS), _MAX_STEPS_BETWEEN_CHECKS)
        if reward:
            self._record(reward, reward.base)

    def train(self, trainer: Any) -> History:
        """Train from the latest whole checkpoint, and leave the kept weights in the policy."""
        config, latest = self.setup.config, self._resume()
        history, progress = self.history, self.setup.policy.context.cache.progress
        if not history.arrived and history.steps < config.steps:
            trainer.add_callback(self)
            with bar(config.method, config.steps, progress) as self.advance:
                self.advance(history.steps)
                with all_at_once():
                    trainer.train(resume_from_checkpoint=latest)
        trainer._load_from_checkpoint(f"{self.setup.checkpoints}/checkpoint-{self._kept_update}")
        return history

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        config, history = self.setup.config, self.history
        history.steps, within_batch = divmod(state.global_step, config.reuse)
        if within_batch:
            return
        self.advance(1)
        if history.steps % self.interval and history.steps < config.steps:
            return
        earlier = history.kept
        if self.reward and config.uses_candidates:
            self._check(self.reward)
        else:
            history.kept = history.steps
            if self.reward:
                self._record(self.reward, self.reward.dual.recent[-_CHECK_SAMPLES:])
        if self.reward and history.kept == history.steps:
            self._back_off_if_flawed(self.reward, earlier)
        state.best_global_step = self._kept_update  # The trainer never deletes this checkpoint.
        state.stateful_callbacks[_STATE_KEY] = {
            "history": vars(history),
            "reward": self.reward and self.reward.dual.state(),
        }
        control.should_save = True
        control.should_training_stop |= history.arrived

    @property
    def _kept_update(self) -> int:
        return self.history.kept * self.setup.config.reuse

    def _check(self, reward: Reward) -> None:
        """Measure fresh samples, and keep these weights unless earlier ones were clearly nearer."""
        history, first = self.history, (len(self.history.looks) - 1) * _CHECK_SAMPLES
        # The two purposes seed the draws, so renaming them would change the weights.
        features = self._draw(reward, range(first, first + _CHECK_SAMPLES), "glance")
        if reward.dual.distance(features) < _sampling_noise(_CHECK_SAMPLES):
            more = self._draw(
                reward, range(first + _CHECK_SAMPLES, first + _CONFIRM_SAMPLES), "close look"
            )
            features = np.concatenate([features, more])
            history.arrived = reward.dual.distance(features) < _sampling_noise(_CONFIRM_SAMPLES)
        reward.dual.observe(features)
        self._record(reward, features)
        distances = [check["distance"] for check in history.looks[1:] if "flaws" not in check]
        if history.arrived or distances[-1] < min(distances) + _sampling_noise(_CHECK_SAMPLES):
            history.kept = history.steps

    def _back_off_if_flawed(self, reward: Reward, earlier: int) -> None:
        """Go back to the weights that were kept before, if these write loops or gibberish."""
        history = self.history
        if flaws := reward.flaws(self.setup.policy.sample):
            history.looks[-1]["flaws"] = flaws
            # No weights are stored from before the first check.
            history.kept, history.arrived = earlier or history.steps, False

    def _draw(self, reward: Reward, numbers: range, purpose: str) -> Array:
        prompts = [reward.prompt(number, purpose) for number in numbers]
        return reward.features(
            list(map(Text.drawn, prompts, self.setup.policy.sample(prompts), strict=True))
        )

    def _record(self, reward: Reward, features: Array) -> None:
        step, distance = self.history.steps, reward.dual.distance(features)
        self.history.looks.append(
            {"step": step, "distance": distance, "means": reward.displayed_means(features)}
        )
        if reward.context.cache.progress:
            tqdm.write(f"step {step}: {distance:.2f} standard deviations to go", sys.stderr)

    def _resume(self) -> str | None:
        """Restore the latest checkpoint's state, and delete any that a stop left without one."""
        folders = Path(self.setup.checkpoints).glob("checkpoint-*")
        for folder in sorted(folders, key=lambda path: -int(path.name.partition("-")[2])):
            try:
                state = json.loads((folder / "trainer_state.json").read_bytes())
            except OSError, ValueError:
                shutil.rmtree(folder)
                continue
            ours = state["stateful_callbacks"][_STATE_KEY]
            self.history = History(**ours["history"])
            if self.reward:
                self.reward.dual.restore(ours["reward"])
            return str(folder)
        return None


def _sampling_noise(samples: int) -> float:
    """Return a distance that so few samples often show for a model that is on target."""
    return 1 / math.sqrt(samples)
