"""Each method, put together from its texts and its trainer."""

from collections.abc import Sequence
from typing import Any

from transformers import logging

from daemon_eval.harness.running import RunPlan
from daemon_eval.training import trainers
from daemon_eval.training.early_stopping import EarlyStopping
from daemon_eval.training.examples import Candidates, TrainingExample
from daemon_eval.training.outcome import Outcome
from daemon_eval.training.policy import Policy
from daemon_eval.training.recipe import Recipe
from daemon_eval.training.reward import Reward


def train(
    recipe: Recipe, plan: RunPlan, judged: Sequence[Sequence[TrainingExample]], outcome: Outcome
) -> None:
    context, examples = plan.context, plan.fit_examples
    given = judged or [[(example.prompt, example.reference)] for example in examples]
    policy = Policy(context, recipe)
    with context.cache.executor:
        reward = Reward(examples, context) if recipe.has_targets else None
        candidates = None
        if reward and plan.teachers:
            candidates = Candidates.of(plan.teachers[0], examples, reward)
    longest = max(len(policy.tokens(prompt, [])[0]) for (prompt, _), *_ in given) + context.limit
    course = trainers.TrainerSetup(policy, recipe, str(outcome.checkpoints), longest)
    verbosity = logging.get_verbosity()  # a trainer sets it for the whole process
    try:
        history = EarlyStopping(course, reward).train(_trainer(course, reward, candidates, given))
    finally:
        logging.set_verbosity(verbosity)
    outcome.finish(policy.save, vars(history))


def _trainer(
    course: trainers.TrainerSetup,
    reward: Reward | None,
    candidates: Candidates | None,
    given: Sequence[Sequence[TrainingExample]],
) -> Any:
    method = course.recipe.method
    if reward is None:
        kind = trainers.PreferenceTrainer if method == "dpo" else trainers.LikelihoodTrainer
        return kind(course, lambda number: given[number % len(given)])
    if candidates is None:
        return trainers.ReinforceTrainer(course, reward)
    if method == "distill":
        return trainers.LikelihoodTrainer(course, candidates.pick)
    if method == "dpo":
        return trainers.PreferenceTrainer(course, candidates.pair)
    return trainers.RiskTrainer(course, candidates)
