"""The settings of transformers' `generate()`, as a generation_config.json holds them."""

import math
from collections.abc import Sequence

from daemon_eval import Request
from daemon_eval_plugins.engines.engine import Engine, biases, length_limit

_TRANSFORMERS = Engine(
    "transformers",
    (
        *("repetition_penalty", "no_repeat_ngram", "temperature", "top_h", "top_k", "top_p"),
        *("min_p", "typical_p", "epsilon", "eta"),
    ),
)


def generation_config(request: Request, eos_ids: Sequence[int] = ()) -> dict[str, object]:
    """Return the keywords of a `GenerationConfig`.

    Args:
        request: How to sample.
        eos_ids: The tokens that end a text.
    """
    request = _TRANSFORMERS.restate(request)
    bias = biases(request, eos_ids)
    sampling = {
        "temperature": float(request.temperature),
        "top_h": request.top_h,
        "top_k": request.top_k or 0,  # Left out, it would be 50.
        "top_p": request.top_p or 1.0,
        "min_p": request.min_p or 0.0,
        "typical_p": request.typical_p or 1.0,
        "epsilon_cutoff": request.epsilon or 0.0,
        "eta_cutoff": request.eta or 0.0,
    }
    finite = [[[token], float(x)] for token, x in bias.items() if x != -math.inf]
    return {
        "max_new_tokens": length_limit(request),
        "min_new_tokens": 0,
        "num_beams": 1,
        "do_sample": request.temperature > 0,
        # transformers refuses to save a greedy config that has these settings.
        **(sampling if request.temperature > 0 else {}),
        "repetition_penalty": float(request.repetition_penalty),
        "no_repeat_ngram_size": request.no_repeat_ngram or 0,
        "sequence_bias": finite or None,
        "suppress_tokens": [token for token, x in bias.items() if x == -math.inf] or None,
        "stop_strings": list(request.stops) or None,
        "eos_token_id": list(eos_ids) or None,
    }
