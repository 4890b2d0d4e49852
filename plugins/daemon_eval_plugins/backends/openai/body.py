"""A `Request` becomes a JSON body. Nothing is left to a server's defaults, which often truncate."""

import math
from dataclasses import fields

from daemon_eval import Model, Request

MAX_BIAS = 100  # This is the protocol's limit.
TRUNCATIONS = ("top_k", "top_p", "typical_p", "min_p")
_SENT = {"max_new_tokens", "temperature", "bias", "stop_at_eos", "stops", *TRUNCATIONS}
_APPLIED_HERE = {"count", "seed", "chat", "system", "template_options"}
_MAX_STOPS = 4  # This is the protocol's limit. Any other stops cut the text afterwards.
_LOOKS_SPECIAL = ("<|", "<\uff5c")

# These settings are llama.cpp's, and other servers ignore them.
_LLAMA_CPP = {
    # By default the temperature comes last, after penalties and several more truncations.
    "samplers": ["temperature", "top_k", "top_p", "typ_p", "min_p"],
    "dynatemp_range": 0,
    "mirostat": 0,
    "repeat_penalty": 1,
    # It parses even a plain completion as a chat reply, and answers 500 if the text has half a
    # character in it. This parser reads nothing, and so accepts any text.
    "chat_parser": '{"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0}',
}


def unsupported_setting(request: Request) -> str | None:
    """Name a setting of the request that no server can be sent, if there is one."""
    plain = Request(request.max_new_tokens)
    for name in sorted({each.name for each in fields(Request)} - _SENT - _APPLIED_HERE):
        if getattr(request, name) != getattr(plain, name):
            return name
    if len(used := truncations(request)) > 1:
        return " together with ".join(used)  # Each server has its own order for them.
    if any(abs(bias) > MAX_BIAS for bias in request.bias.values() if bias != -math.inf):
        return f"a bias beyond ±{MAX_BIAS}"
    return None


def truncations(request: Request) -> list[str]:
    """Name the truncations that the request turns on."""
    neutral = {"top_p": 1, "typical_p": 1, "min_p": 0}
    return [n for n in TRUNCATIONS if getattr(request, n) not in (None, neutral.get(n))]


def special_tokens(model: Model) -> dict[int, str]:
    """Return the tokens that a server would leave out of a text, other than those that end it."""
    return {
        token: added.content
        for token, added in sorted(model.tokenizer.inner.added_tokens_decoder.items())
        # llama.cpp also counts as special the added tokens that look it.
        if (added.special or added.content.startswith(_LOOKS_SPECIAL))
        and token not in model.eos_ids
    }


def request_body(request: Request, model: Model) -> dict[str, object]:
    """Ask for one text, since some servers ignore `n`, and some give `n` copies for a seed."""
    eos_ids = model.eos_ids
    # Alone, `ignore_eos` has vLLM and SGLang draw an end-of-text token and write on past it.
    bias = {**request.bias, **dict.fromkeys(() if request.stop_at_eos else eos_ids, -math.inf)}
    return {
        "n": 1,
        "max_tokens": request.max_new_tokens,
        "min_tokens": 0,
        "temperature": request.temperature,
        "top_k": request.top_k or -1,  # SGLang refuses 0.
        "top_p": request.top_p or 1,
        "typical_p": request.typical_p or 1,
        "min_p": request.min_p or 0,
        "presence_penalty": 0,
        "frequency_penalty": 0,
        "repetition_penalty": 1,
        "logit_bias": {str(token): float(max(x, -MAX_BIAS)) for token, x in bias.items()},
        "ignore_eos": not request.stop_at_eos,
        "stop_token_ids": list(eos_ids),
        "stop": list(request.stops[:_MAX_STOPS]),
        # Special tokens stay in the text, as they do locally. The last setting is llama.cpp's.
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
        "preserved_tokens": list(special_tokens(model).values()),
        # A watermark ties each draw to the tokens before it, so candidates are not independent.
        "watermarking": False,  # This is vLLM's setting.
        "watermark": {"enabled": False},  # This is SGLang's.
        **_LLAMA_CPP,
    }
