"""Each method, put together from its texts and its trainer."""

from collections.abc import Sequence
from typing import Any

from transformers import logging

from daemon_eval.harness.running import Run
from daemon_eval.training import trainers
from daemon_eval.training.lessons import Candidates, Lesson
from daemon_eval.training.outcome import Outcome
from daemon_eval.training.policy import Policy
from daemon_eval.training.recipe import Recipe
from daemon_eval.training.reward import Reward
from daemon_eval.training.watch import Watch


def train(recipe: Recipe, run: Run, judged: Sequence[Sequence[Lesson]], outcome: Outcome) -> None:
    context, examples = run.context, run.split.fit
    given = judged or [[(example.prompt, example.reference)] for example in examples]
    policy = Policy(context, recipe)
    with context.work.executor:
        reward = Reward(examples, context) if recipe.has_targets else None
        candidates = None
        if reward and run.teachers:
            candidates = Candidates.of(run.teachers[0], examples, reward)
    longest = max(len(policy.tokens(prompt, [])[0]) for (prompt, _), *_ in given) + context.limit
    course = trainers.Course(policy, recipe, str(outcome.checkpoints), longest)
    verbosity = logging.get_verbosity()  # a trainer sets it for the whole process
    try:
        history = Watch(course, reward).train(_trainer(course, reward, candidates, given))
    finally:
        logging.set_verbosity(verbosity)
    outcome.finish(policy.save, vars(history))


def _trainer(
    course: trainers.Course,
    reward: Reward | None,
    candidates: Candidates | None,
    given: Sequence[Sequence[Lesson]],
) -> Any:
    method = course.recipe.method
    if reward is None:
        kind = trainers.Preference if method == "dpo" else trainers.Likelihood
        return kind(course, lambda number: given[number % len(given)])
    if candidates is None:
        return trainers.Reinforce(course, reward)
    if method == "distill":
        return trainers.Likelihood(course, candidates.pick)
    if method == "dpo":
        return trainers.Preference(course, candidates.pair)
    return trainers.Risk(course, candidates)
