"""Triton's interpreter runs the attention kernel on a CPU, so its logic is tested with no GPU."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import tiny
from daemon_eval_plugins.backends.transformers.steppers import next_logits

PROMPTS = [list(range(10, 50)), [10, 11, 7]]


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_the_kernel_gives_the_plain_logits():
    # Triton chooses between compiling and interpreting when it is imported.
    changes = {"TRITON_INTERPRET": "1", "PYTHONPATH": str(Path(tiny.__file__).parent)}
    subprocess.run([sys.executable, __file__], env=os.environ | changes, check=True)


@torch.no_grad()
def compare(architecture, changes):
    from daemon_eval_plugins.backends.transformers import attention_kernel as kernel

    module = tiny.model(architecture, **changes)
    runner = tiny.backend(module, device="cpu").runner
    cache = runner.start(PROMPTS, 2, 6).cache
    cache.reserve(6)
    view, table = kernel.CacheView(cache, 5), kernel.address_table(cache)
    script = torch.randint(200, (6, 4))
    for tokens in script:
        view.load(cache, table, tokens, cache.advance())
        logits = next_logits(runner.module, view.tokens[:, None], view.positions[:, None], view)
    rows = [PROMPTS[row // 2] + added for row, added in enumerate(script.T.tolist())]
    plain = torch.stack([module(torch.tensor([row])).logits[0, -1] for row in rows])
    torch.testing.assert_close(logits[:4], plain, atol=1e-3, rtol=0)


if __name__ == "__main__":
    compare("llama", {})
    compare("mistral", {})
    compare("gemma2", {"sliding_window": 20, "attn_logit_softcapping": 0.1})
