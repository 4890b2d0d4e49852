"""Finding out what a server does by trying it, since servers pass over what they don't know."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from daemon_eval import Prompt, Request, UserError
from daemon_eval_plugins.backends.openai.body import (
    STRONGEST_BIAS,
    special_tokens,
    truncations,
    unsendable,
)
from daemon_eval_plugins.backends.openai.served import ServedModel

_PROMPT = Prompt("probe", "The old ship was in the")
_DRAWS, _WORDS, _SPECIAL_TOKENS = 12, 32, 3
_MOST_ALIKE = 2  # not 1, since rounding differs between batches and may turn a near tie
# At these values, each setting leaves one token to draw.
_EXTREMES: Mapping[str, Any] = {
    "temperature": 0,
    "top_k": 1,
    "top_p": 1e-4,
    "typical_p": 1e-4,
    "min_p": 0.9999,
}


class Probes:
    """Making one checks what every run needs. Each probe draws single tokens."""

    def __init__(self, served: ServedModel) -> None:
        self._served, self._tokenizer = served, served.model.tokenizer
        self._prompt_ids = self._tokenizer.encode_prompt(_PROMPT.text)
        self._honoured: set[str] = set()
        self._check_vocabulary()
        self._check_special_tokens()
        # Neighbours in the vocabulary are about as common, so no one of them wins every draw.
        choices = dict.fromkeys(self._words(2 / 3, _WORDS), STRONGEST_BIAS)
        self._spread = Request(1, count=_DRAWS, temperature=2, bias=choices)
        if len(self._texts(self._spread)) <= _MOST_ALIKE:
            raise served.connection.error(
                "gives copies, not independent candidates. Turn off any cache of replies, and any "
                "watermark or sampling setting that it enforces."
            )

    def check(self, request: Request) -> None:
        """Raise `UserError` unless the server would do all that the request asks."""
        if missing := unsendable(request):
            raise self._lacks(missing)
        for name in ("temperature", *truncations(request)):
            if name not in self._honoured:
                if len(self._texts(replace(self._spread, **{name: _EXTREMES[name]}))) > _MOST_ALIKE:
                    raise self._lacks(name)
                self._honoured.add(name)

    @cached_property
    def scores(self) -> bool:
        """Whether it gives the log-probabilities of a text that it is sent."""
        try:
            (echoed,) = self._served.echo([self._prompt_ids])
        except UserError:  # some servers refuse `echo`, and others ignore it
            return False
        tops = echoed.top_logprobs[1:] if echoed and echoed.top_logprobs else []
        # A server may be set to give logits in their place. The likeliest token tells them apart.
        least = -math.log(len(self._tokenizer.inner))
        return bool(tops) and all(top and least <= max(top.values()) <= 0 for top in tops)

    def _check_vocabulary(self) -> None:
        """Related tokenizers share their first ids, so these come from all over."""
        for share in (1 / 3, 2 / 3, 1):
            for token, word in self._words(share, 1).items():
                if (text := self._forced(token)) != word:
                    raise self._served.connection.error(
                        f"wrote {self._served.connection.quote(text)} for token {token}, which is "
                        f"{word!r} in {self._served.model.name}. Give --model the id or folder of "
                        "the model that it serves. If that is so, it ignores logit_bias, and "
                        "cannot be used."
                    )

    def _check_special_tokens(self) -> None:
        """One is enough, since a server may have rules of its own for some, such as padding."""
        some = list(special_tokens(self._served.model).items())[:_SPECIAL_TOKENS]
        if some and not any(word in self._forced(token) for token, word in some):
            raise self._served.connection.error(
                f"leaves special tokens, such as {some[0][1]!r}, out of its texts, so they would "
                "differ from a local model's. Start it with its option that keeps them."
            )

    def _forced(self, token: int) -> str:
        (text,) = self._texts(Request(1, temperature=0, bias={token: STRONGEST_BIAS}))
        return text

    def _words(self, share: float, count: int) -> dict[int, str]:
        """Tokens made of letters, from this share of the way through the vocabulary, backwards."""
        ids = reversed(range(int(share * len(self._tokenizer.inner))))
        texts = ((token, self._tokenizer.decode([token], self._prompt_ids)) for token in ids)
        return dict(islice((pair for pair in texts if pair[1].strip().isalpha()), count))

    def _texts(self, request: Request) -> set[str]:
        (drawn,) = self._served.sample([_PROMPT], [self._prompt_ids], request)
        return {each.text for each in drawn}

    def _lacks(self, setting: str) -> UserError:
        return self._served.connection.error(
            f"cannot sample with {setting}. Use --backend transformers, or leave out the decoder "
            "that needs it. If that is one of the default decoders, name the others with --decoder."
        )
