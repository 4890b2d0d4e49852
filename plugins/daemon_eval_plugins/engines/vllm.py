"""The request bodies of vLLM and SGLang, whose OpenAI-compatible servers share most fields."""

import math
from collections.abc import Sequence

from daemon_eval import Request
from daemon_eval_plugins.engines.engine import (
    PENALTIES,
    Engine,
    Inexpressible,
    biases,
    length_limit,
)

_MAX_BIAS = 100
_PENALTY_RANGES = {"presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)}
# Unlike transformers, vLLM applies min-p first, and top-p then counts only what is left.
_VLLM = Engine(
    "vLLM",
    (*PENALTIES, "temperature", "min_p", "top_k", "top_p"),
    ranges={"temperature": (0.01, 2), **_PENALTY_RANGES},
)
# SGLang's top-p counts the tokens that top-k drops. Its repetition penalty leaves out the prompt,
# so it is not the one that a request describes.
_SGLANG = Engine(
    "SGLang",
    ("presence_penalty", "frequency_penalty", "temperature", "top_p", "top_k", "min_p"),
    ranges=_PENALTY_RANGES,
)


def vllm_body(request: Request, eos_ids: Sequence[int] = ()) -> dict[str, object]:
    """Return the sampling fields for vLLM's /v1/completions or /v1/chat/completions.

    Args:
        request: How to sample.
        eos_ids: The tokens that end a text, which are ruled out if the request may not end early.
    """
    # A watermark ties each draw to the tokens before it.
    return _body(_VLLM, request, eos_ids) | {"watermarking": False}


def sglang_body(request: Request, eos_ids: Sequence[int] = ()) -> dict[str, object]:
    """Return the sampling fields for SGLang. The arguments are those of `vllm_body`."""
    return _body(_SGLANG, request, eos_ids) | {"watermark": {"enabled": False}}


def _body(engine: Engine, request: Request, eos_ids: Sequence[int]) -> dict[str, object]:
    request = engine.restate(request)
    # Alone, `ignore_eos` has the server draw an end-of-text token and write on past it.
    bias = biases(request, eos_ids)
    if any(abs(value) > _MAX_BIAS for value in bias.values() if value != -math.inf):
        raise Inexpressible(engine.name, f"a bias beyond ±{_MAX_BIAS}")
    # A field that is left out would be taken from the checkpoint's generation_config.json.
    return {
        "max_tokens": length_limit(request),
        "min_tokens": 0,
        "temperature": request.temperature,
        "top_k": request.top_k or -1,  # SGLang refuses 0.
        "top_p": request.top_p or 1.0,
        "min_p": request.min_p or 0.0,
        "repetition_penalty": request.repetition_penalty,
        "presence_penalty": request.presence_penalty,
        "frequency_penalty": request.frequency_penalty,
        "logit_bias": {str(token): float(max(x, -_MAX_BIAS)) for token, x in bias.items()},
        "ignore_eos": not request.stop_at_eos,
        "stop": list(request.stops),
    }
