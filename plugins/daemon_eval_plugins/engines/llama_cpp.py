"""The request body of llama.cpp's server, which lets a request choose the order of its rules."""

import math
from collections.abc import Sequence

from daemon_eval import Request
from daemon_eval_plugins.engines.engine import (
    PENALTIES,
    Engine,
    Inexpressible,
    biases,
    length_limit,
    rule_name,
)

_NAME = "llama.cpp"
_ORDERS = {
    "transformers": ("temperature", "top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "xtc"),
    "llama.cpp": ("top_n_sigma", "top_k", "typical_p", "top_p", "min_p", "xtc", "temperature"),
}
_NEGLIGIBLE = 1e-30  # As min-p, this drops only the tokens that would never be drawn.


def llama_cpp_body(request: Request, eos_ids: Sequence[int] = ()) -> dict[str, object]:
    """Return the sampling fields for llama-server, which are the same on each of its routes.

    Args:
        request: How to sample.
        eos_ids: The tokens that end a text, which are ruled out if the request may not end early.
    """
    order = list(_ORDERS[request.order])
    rules = (*PENALTIES, "dry", *order, "mirostat")
    request = Engine(_NAME, rules, has_window=True, penalizes_prompt=True).restate(request)
    skipped = [rule for rule in request.rules if rule not in ("temperature", "mirostat")]
    if request.mirostat and skipped:
        raise Inexpressible(
            _NAME,
            f"mirostat together with {' and '.join(map(rule_name, skipped))}",
            "With mirostat, it skips every rule but the temperature.",
        )
    bias, min_p = biases(request, eos_ids), request.min_p or 0.0
    # Its typical sampling keeps the wrong tokens if any candidate has a probability of 0.
    if "typical_p" in request.rules and not min_p:
        order, min_p = [rule for rule in order if rule != "min_p"], _NEGLIGIBLE
        order.insert(order.index("typical_p"), "min_p")
    elif "typical_p" in request.rules and request.order == "llama.cpp":
        _check_no_zeros(request, bans=-math.inf in bias.values())
    return {
        "max_tokens": length_limit(request) or -1,
        "samplers": ["penalties", "dry", *("typ_p" if x == "typical_p" else x for x in order)],
        "temperature": request.temperature,
        "dynatemp_range": 0.0,
        "top_n_sigma": request.top_n_sigma or -1.0,
        "top_k": request.top_k or 0,
        "top_p": request.top_p or 1.0,
        "min_p": min_p,
        "typical_p": request.typical_p or 1.0,
        "min_keep": 0,
        "xtc_probability": request.xtc,
        "xtc_threshold": request.xtc_threshold,
        "repeat_penalty": request.repetition_penalty,
        "presence_penalty": request.presence_penalty,
        "frequency_penalty": request.frequency_penalty,
        "repeat_last_n": -1 if request.penalty_window is None else request.penalty_window,
        "dry_multiplier": request.dry,
        "dry_base": request.dry_base,
        "dry_allowed_length": request.dry_allowed_length,
        "dry_penalty_last_n": -1 if request.dry_window is None else request.dry_window,
        # The server refuses an empty list, and skips an empty breaker.
        "dry_sequence_breakers": list(request.dry_breakers) or [""],
        "mirostat": 2 if request.mirostat else 0,
        **({"mirostat_tau": request.mirostat} if request.mirostat else {}),
        **({"mirostat_eta": request.mirostat_rate} if request.mirostat else {}),
        # `false` rules a token out. A large finite bias would widen top-n-sigma's σ.
        "logit_bias": {str(token): x != -math.inf and float(x) for token, x in bias.items()},
        "ignore_eos": not request.stop_at_eos,
        "stop": list(request.stops),
        # A fixed seed would give XTC's coin the same random numbers as the draws of tokens.
        "seed": -1,
    }


def _check_no_zeros(request: Request, bans: bool) -> None:
    """Refuse typical sampling where min-p follows it, and so cannot clear the way for it."""
    if request.top_n_sigma or ((bans or request.dry) and not request.top_k):
        cause = "top-n-sigma" if request.top_n_sigma else "a ban on a token" if bans else "dry"
        raise Inexpressible(
            _NAME,
            f"{cause}, typical and min-p in that order",
            "Its typical sampling goes wrong once a token has been ruled out.",
        )
