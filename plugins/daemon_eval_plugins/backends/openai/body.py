"""A `Request` becomes a JSON body. Nothing is left to a server's defaults, which often truncate."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from daemon_eval import Model, Request
from daemon_eval_plugins.engines import Inexpressible, llama_cpp_body, sglang_body, vllm_body

# A function from a request and the end-of-text ids to one engine's sampling fields.
Translation = Callable[[Request, Sequence[int]], dict[str, object]]

MAX_BIAS = 100  # This is the protocol's limit.
# llama.cpp parses even a plain completion as a chat reply, and answers 500 if the text has half a
# character in it. This parser reads nothing, and so accepts any text.
ANY_TEXT = {"chat_parser": '{"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0}'}
# The keys are what these engines write as `owned_by` in their lists of models.
TRANSLATIONS: dict[str | None, Translation] = {"vllm": vllm_body, "sglang": sglang_body}
_MAX_STOPS = 4  # This is the protocol's limit. Any other stops cut the text afterwards.
_LOOKS_SPECIAL = ("<|", "<\uff5c")


def unknown_engine_body(request: Request, eos_ids: Sequence[int] = ()) -> dict[str, object]:
    """Return vLLM's fields, which most servers copy, and turn off the other engines' own rules."""
    if "top_p" in request.rules and {"top_k", "min_p"} & set(request.rules) and request.temperature:
        raise Inexpressible(
            "It", "top-p together with top-k or min-p", "Engines apply them in different orders."
        )
    plain = Request(request.max_new_tokens)
    return llama_cpp_body(plain) | sglang_body(plain) | vllm_body(request, eos_ids)


def special_tokens(model: Model) -> dict[int, str]:
    """Return the tokens that a server would leave out of a text, other than those that end it."""
    return {
        token: added.content
        for token, added in sorted(model.tokenizer.inner.added_tokens_decoder.items())
        # llama.cpp also counts as special the added tokens that look it.
        if (added.special or added.content.startswith(_LOOKS_SPECIAL))
        and token not in model.eos_ids
    }


def request_body(request: Request, model: Model, translate: Translation) -> dict[str, object]:
    """Ask for one text, since some servers ignore `n`, and some give `n` copies for a seed."""
    return {
        **translate(replace(request, stops=request.stops[:_MAX_STOPS]), model.eos_ids),
        "n": 1,
        "stop_token_ids": list(model.eos_ids),
        # Special tokens stay in the text, as they do locally. The last setting is llama.cpp's.
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
        "preserved_tokens": list(special_tokens(model).values()),
        **ANY_TEXT,
    }
