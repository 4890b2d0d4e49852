"""Tokens are drawn with the right probabilities."""

import pytest
import torch
from scipy.stats import chisquare

from daemon_eval_plugins.backends.transformers.draw import draw


@pytest.mark.parametrize("vocabulary", [3, 16, 23])
def test_draws_follow_the_distribution_and_steps_are_independent(vocabulary):
    weights = torch.arange(vocabulary, dtype=torch.float32) * 5
    rows, streams = weights.expand(60_000, -1), torch.arange(60_000) * 7919**3
    (first, logprobs), (second, _) = (draw(rows, streams, torch.tensor(step)) for step in (0, 1))
    p = (weights / weights.sum()).double()
    torch.testing.assert_close(logprobs, p[first].log().float())
    joint = torch.bincount(first * vocabulary + second, minlength=vocabulary**2).double()
    expected = torch.outer(p, p).flatten()
    assert joint[expected == 0].sum() == 0
    assert (
        chisquare(joint[expected > 0], expected[expected > 0] / expected.sum() * 60_000)[1] > 1e-3
    )
