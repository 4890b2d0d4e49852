"""Each method of `tune`, put together from its texts and its trainer."""

from collections.abc import Sequence
from typing import Any

from transformers import logging

from daemon_eval.harness.running import RunPlan
from daemon_eval.training import trainers
from daemon_eval.training.config import TrainingConfig
from daemon_eval.training.early_stopping import EarlyStopping
from daemon_eval.training.examples import Candidates, TrainingExample
from daemon_eval.training.model_folder import ModelFolder
from daemon_eval.training.policy import Policy
from daemon_eval.training.reward import Reward


def train(
    config: TrainingConfig,
    plan: RunPlan,
    judged: Sequence[Sequence[TrainingExample]],
    model_folder: ModelFolder,
) -> None:
    """Train on the judged pairs or else the plan's fitting examples, and save the model."""
    context, examples = plan.context, plan.fit_examples
    given = judged or [[(example.prompt, example.reference)] for example in examples]
    policy = Policy(context, config)
    with context.cache.executor:
        reward = Reward(examples, context) if config.has_targets else None
        candidates = None
        if reward and plan.teachers:
            candidates = Candidates.draw(plan.teachers[0], examples, reward)
    longest = max(len(policy.tokens(prompt, [])[0]) for (prompt, _), *_ in given) + context.limit
    setup = trainers.TrainerSetup(policy, config, str(model_folder.checkpoints), longest)
    verbosity = logging.get_verbosity()  # A trainer sets it for the whole process.
    try:
        history = EarlyStopping(setup, reward).train(_trainer(setup, reward, candidates, given))
    finally:
        logging.set_verbosity(verbosity)
    model_folder.finish(policy.save, vars(history))


def _trainer(
    setup: trainers.TrainerSetup,
    reward: Reward | None,
    candidates: Candidates | None,
    given: Sequence[Sequence[TrainingExample]],
) -> Any:
    """Build the method's trainer. Without a reward, it learns from the given texts."""
    method = setup.config.method
    if reward is None:
        kind = trainers.PreferenceTrainer if method == "dpo" else trainers.LikelihoodTrainer
        return kind(setup, lambda number: given[number % len(given)])
    if candidates is None:
        return trainers.ReinforceTrainer(setup, reward)
    if method == "distill":
        return trainers.LikelihoodTrainer(setup, candidates.pick)
    if method == "dpo":
        return trainers.PreferenceTrainer(setup, candidates.pair)
    return trainers.RiskTrainer(setup, candidates)
