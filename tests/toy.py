"""A language small enough to enumerate: three tokens, length three."""

import itertools
import math
import random
from dataclasses import dataclass

import numpy as np

from daemon_eval import Backend, Continuation, Likelihood, Model, Request
from daemon_eval.api.goal import Constraints
from daemon_eval.runtime.context import RunContext

TEXTS = [" " + " ".join(tokens) for tokens in itertools.product("abc", repeat=3)]
# The likeliest token, at one half, after each token. The others have a quarter each.
_FAVOURITE = {"": "a", "a": "b", "b": "b", "c": "a"}


def probability(text, temperature=1.0):
    tokens, odds = text.split(), 2 ** (1 / temperature)
    return math.prod(
        (odds if token == _FAVOURITE[before] else 1) / (odds + 2)
        for before, token in zip(["", *tokens], tokens, strict=False)
    )


def share_of_c(prompt, continuation):
    return continuation.count("c") / 3


def distinct(prompt, continuation):
    return len(set(continuation.split()))


P = np.array([probability(text) for text in TEXTS])
FEATURES = np.array([[share_of_c("", text), distinct("", text)] for text in TEXTS])
# This is a perfect sample of P, which holds each text once for each 64th of its probability.
ATOMS = np.repeat(np.arange(len(TEXTS)), np.rint(64 * P).astype(int))


def tilted(mu):
    """Return the exact distribution P·exp(−μ·f), normalised."""
    weights = P * np.exp(-FEATURES @ mu)
    return weights / weights.sum()


def sir_distribution(mu, candidates, proposal=P):
    """Return the exact distribution of `sir`, by summing over every set of candidates."""
    weights, chance = np.exp(-FEATURES @ mu), np.zeros(len(TEXTS))
    for drawn in map(list, itertools.product(range(len(TEXTS)), repeat=candidates)):
        np.add.at(chance, drawn, proposal[drawn].prod() * weights[drawn] / weights[drawn].sum())
    return chance


@dataclass
class Toy(Backend):
    def sample(self, prompts, request):
        weights = [probability(text, request.temperature) for text in TEXTS]
        return [
            [
                Continuation(
                    random.Random(request.stream(p, n)).choices(TEXTS, weights)[0], [0] * 3
                )
                for n in range(request.count)
            ]
            for p in prompts
        ]

    def score(self, prompts, texts, request, under=()):
        return [
            Likelihood(
                [0] * 3,
                math.log(probability(text)),
                False,
                [math.log(probability(text, each.temperature)) for each in under],
            )
            for text in texts
        ]

    def batch_rows(self, prompts, request):
        return 10_000


def context(constraints=("share_of_c", "distinct")):
    made = RunContext(
        Model("toy"), Request(3, stop_at_eos=False), "Toy", constraints=Constraints(constraints)
    )
    made.registry.adopt("backend", Toy)
    for metric in (share_of_c, distinct):
        made.registry.adopt("metric", metric)
    return made
