"""A server is tested by drawing single tokens, since servers ignore settings that they lack."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from daemon_eval import Prompt, Request, UserError
from daemon_eval_plugins.backends.openai.body import (
    MAX_BIAS,
    special_tokens,
    truncations,
    unsupported_setting,
)
from daemon_eval_plugins.backends.openai.served import ServedModel

_PROMPT = Prompt("probe", "The old ship was in the")
_DRAWS, _WORDS, _SPECIAL_TOKENS = 12, 32, 3
# A draw that should be fixed may give two texts, since rounding can turn a near tie.
_MAX_TEXTS_IF_FIXED = 2
# At these values, each setting leaves one token to draw.
_EXTREMES: Mapping[str, Any] = {
    "temperature": 0,
    "top_k": 1,
    "top_p": 1e-4,
    "typical_p": 1e-4,
    "min_p": 0.9999,
}


class ServerCapabilities:
    """What a server can do. Making this object checks the things that every run needs."""

    def __init__(self, served: ServedModel) -> None:
        self._served, self._tokenizer = served, served.model.tokenizer
        self._prompt_ids = self._tokenizer.encode_prompt(_PROMPT.text)
        self._supported: set[str] = set()
        self._check_vocabulary()
        self._check_special_tokens()
        # Neighbours in the vocabulary are about as common, so no one of them wins every draw.
        choices = dict.fromkeys(self._words(2 / 3, _WORDS), MAX_BIAS)
        self._varied_request = Request(1, count=_DRAWS, temperature=2, bias=choices)
        if len(self._distinct_texts(self._varied_request)) <= _MAX_TEXTS_IF_FIXED:
            raise served.connection.error(
                "gives copies, not independent candidates. Turn off any cache of replies, and any "
                "watermark or sampling setting that it enforces."
            )

    def check(self, request: Request) -> None:
        """Raise `UserError` unless the server would do all that the request asks."""
        if missing := unsupported_setting(request):
            raise self._unsupported_error(missing)
        for name in ("temperature", *truncations(request)):
            if name not in self._supported:
                extreme = replace(self._varied_request, **{name: _EXTREMES[name]})
                if len(self._distinct_texts(extreme)) > _MAX_TEXTS_IF_FIXED:
                    raise self._unsupported_error(name)
                self._supported.add(name)

    @cached_property
    def can_score(self) -> bool:
        """Tell whether the server gives the log-probabilities of a text that it is sent."""
        try:
            (echoed,) = self._served.echo([self._prompt_ids])
        except UserError:  # Some servers refuse `echo`, and others ignore it.
            return False
        tops = echoed.top_logprobs[1:] if echoed and echoed.top_logprobs else []
        # A server may be set to give logits in their place. The likeliest token tells them apart.
        least = -math.log(len(self._tokenizer.inner))
        return bool(tops) and all(top and least <= max(top.values()) <= 0 for top in tops)

    def _check_vocabulary(self) -> None:
        """Compare tokens from all over the vocabulary, as related tokenizers share early ids."""
        for share in (1 / 3, 2 / 3, 1):
            for token, word in self._words(share, 1).items():
                if (text := self._forced_text(token)) != word:
                    raise self._served.connection.error(
                        f"wrote {self._served.connection.quote(text)} for token {token}, which is "
                        f"{word!r} in {self._served.model.name}. Give --model the id or folder of "
                        "the model that it serves. If that is so, it ignores logit_bias, and "
                        "cannot be used."
                    )

    def _check_special_tokens(self) -> None:
        """Require one special token to appear. A server may have its own rules for padding."""
        special = list(special_tokens(self._served.model).items())[:_SPECIAL_TOKENS]
        if special and not any(word in self._forced_text(token) for token, word in special):
            raise self._served.connection.error(
                f"leaves special tokens, such as {special[0][1]!r}, out of its texts, so they "
                "would differ from a local model's. Start it with its option that keeps them."
            )

    def _forced_text(self, token: int) -> str:
        (text,) = self._distinct_texts(Request(1, temperature=0, bias={token: MAX_BIAS}))
        return text

    def _words(self, share: float, count: int) -> dict[int, str]:
        """Return alphabetic tokens, going backwards from this share of the vocabulary."""
        ids = reversed(range(int(share * len(self._tokenizer.inner))))
        texts = ((token, self._tokenizer.decode([token], self._prompt_ids)) for token in ids)
        return dict(islice((pair for pair in texts if pair[1].strip().isalpha()), count))

    def _distinct_texts(self, request: Request) -> set[str]:
        (drawn,) = self._served.sample([_PROMPT], [self._prompt_ids], request)
        return {each.text for each in drawn}

    def _unsupported_error(self, setting: str) -> UserError:
        return self._served.connection.error(
            f"cannot sample with {setting}. Use --backend transformers, or leave out the decoder "
            "that needs it. If that is one of the default decoders, name the others with --decoder."
        )
