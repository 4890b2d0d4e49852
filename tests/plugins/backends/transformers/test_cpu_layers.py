"""The CPU's fast layers work on a torch that lacks any of its private operators."""

import types

import pytest
import torch

import tiny
from daemon_eval import Request
from daemon_eval_plugins.backends.transformers.cpu_layers import pack_linears

TEXT = "the old ship was built near the river in winter"


@pytest.mark.parametrize(
    "missing",
    [
        "mkldnn._is_mkldnn_bf16_supported",
        "mkldnn._reorder_linear_weight",
        "mkldnn._linear_pointwise",
        "quantized.linear_prepack_fp16",
        "quantized.linear_dynamic_fp16",
        "cpu._is_avx512_bf16_supported",
    ],
)
def test_a_missing_private_operator_means_a_plain_path(missing, monkeypatch):
    space, name = missing.split(".")
    if space == "cpu":
        monkeypatch.delattr(torch.cpu, name, raising=False)
    else:
        real = getattr(torch.ops, space)

        class Lacking(types.ModuleType):
            def __getattr__(self, wanted):
                if wanted == name:
                    raise AttributeError(wanted)
                return getattr(real, wanted)

        monkeypatch.setattr(torch.ops, space, Lacking(space))
    module, ids = tiny.model(), torch.tensor([tiny.shared_tokenizer().encode(TEXT)])
    plain = module(ids).logits[:, -1].detach()
    for dtype in ("auto", "float32", "float16", "bfloat16"):
        backend = tiny.backend(module, dtype=dtype, device="cpu")
        logits = backend.start(tiny.prompts(TEXT), Request(1)).logits
        torch.testing.assert_close(logits, plain, atol=0.2, rtol=0)
    pack_linears(module.requires_grad_(False), torch.float32)
    torch.testing.assert_close(module(ids).logits[:, -1], plain, atol=1e-4, rtol=0)
