"""The default precision follows the checkpoint and the device."""

import pytest
import torch

import tiny
from daemon_eval import Model
from daemon_eval_plugins.backends.transformers import Transformers
from daemon_eval_plugins.backends.transformers.precision import default_cuda_precision


@pytest.mark.parametrize(
    ("architecture", "stored", "default"),
    [
        ("gpt2", torch.float32, "float16"),
        ("opt", torch.float16, "float16"),
        ("llama", torch.bfloat16, "bfloat16"),
        ("gemma2", torch.float32, "float32"),
        ("gemma2", torch.bfloat16, "bfloat16"),
        ("bloom", torch.float16, "float16"),
    ],
)
def test_the_default_on_cuda_follows_the_checkpoint(architecture, stored, default, tmp_path):
    module = tiny.model(architecture).to(stored)
    assert default_cuda_precision(Model((module, tiny.shared_tokenizer()))) == default
    module.save_pretrained(tmp_path)
    assert default_cuda_precision(Model(tmp_path)) == default


@pytest.mark.parametrize(("architecture", "used"), [("gpt2", "bfloat16"), ("mamba", "float32")])
def test_the_signature_has_the_precision_that_the_cpu_works_in(architecture, used, tmp_path):
    backend = Transformers(Model(tiny.save(tmp_path, architecture)), "bfloat16", "cpu")
    assert backend.depends_on(tiny.context())["dtype"] == used
    assert "runner" not in vars(backend)
    exact = Transformers(backend.model, "float32", "cpu")
    ours, theirs = (each.last_states(["the old ship"], 8) for each in (backend, exact))
    assert (ours == theirs).all() == (used == "float32")
