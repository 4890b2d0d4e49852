"""Only a real miss makes `daemon` pay for more than one candidate."""

from types import SimpleNamespace

import numpy as np
import pytest

import tiny
from daemon_eval import energy
from daemon_eval_plugins.decoders.daemon.fitter import needs_more
from daemon_eval_plugins.decoders.daemon.trials import Trials

PROMPTS, METRICS = 128, ["seq-rep-4", "tok-rep-32", "diversity"]
CONTEXT = tiny.context()


def takes_more(human, drawn):
    means, none = np.append(human.mean(0), [0] * len(METRICS)), np.zeros(2 * len(METRICS), bool)
    data = SimpleNamespace(
        context=CONTEXT,
        specs=METRICS,
        goals=[None] * len(METRICS),
        human=human,
        flagged_bounds=energy.Bounds(means, means, none),
        tolerances=np.zeros(len(METRICS)),
    )
    trial = Trials(data, None, 1, None).fitted(np.zeros(0), drawn[:, None])
    return needs_more(trial, data)


@pytest.mark.parametrize("kind", ["normal", "lognormal"])
def test_texts_like_the_human_ones_seldom_take_more(kind):
    draws = getattr(np.random.default_rng(0), kind)(0, 2, (200, 2, PROMPTS, len(METRICS)))
    assert np.mean([takes_more(*pair) for pair in draws]) < 0.02


def test_a_clear_miss_takes_more():
    human, drawn = np.random.default_rng(0).normal(size=(2, PROMPTS, len(METRICS)))
    assert takes_more(human, drawn + np.array([0, 1, 0]))
