"""Temperature and truncation give the distribution that transformers gives."""

import pytest
import torch
import transformers

from daemon_eval import Request
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline


@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.7])
@pytest.mark.parametrize(
    ("rule", "warper"),
    [
        ({"top_k": 1}, transformers.TopKLogitsWarper(1)),
        ({"top_k": 50}, transformers.TopKLogitsWarper(50)),
        ({"top_p": 0.01}, transformers.TopPLogitsWarper(0.01)),
        ({"top_p": 0.95}, transformers.TopPLogitsWarper(0.95)),
        ({"min_p": 0.1}, transformers.MinPLogitsWarper(0.1)),
        ({"epsilon": 3e-3}, transformers.EpsilonLogitsWarper(3e-3)),
        ({"epsilon": 0.9}, transformers.EpsilonLogitsWarper(0.9)),
        ({"eta": 3e-2}, transformers.EtaLogitsWarper(3e-2)),
        ({"typical_p": 0.2}, transformers.TypicalLogitsWarper(0.2)),
        ({"typical_p": 0.95}, transformers.TypicalLogitsWarper(0.95)),
    ],
)
def test_truncation_is_that_of_transformers(rule, warper, temperature):
    logits = 3 * torch.randn(16, 1000, generator=torch.Generator().manual_seed(0)) - 100
    logits[:, 2] = -torch.inf
    pipeline = LogitsPipeline(
        Request(1, temperature=temperature, **rule), [], torch.device("cpu"), []
    )
    ours = pipeline.probabilities(logits.clone())
    theirs = warper(None, transformers.TemperatureLogitsWarper(temperature)(None, logits)).softmax(
        1
    )
    assert torch.equal(ours > 0, theirs > 0)
    torch.testing.assert_close(ours / ours.sum(1, keepdim=True), theirs)
