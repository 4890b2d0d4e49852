"""A completions server is tested by drawing single tokens, which biases choose."""

import math
from functools import cached_property
from itertools import islice

from daemon_eval import Prompt, Request, UserError
from daemon_eval_plugins.backends.connection import ReplyError
from daemon_eval_plugins.backends.openai.body import (
    MAX_BIAS,
    special_tokens,
    unknown_engine_body,
)
from daemon_eval_plugins.backends.openai.probes import (
    DRAWS,
    UNKNOWN_ENGINE,
    RuleProbes,
    check_rules,
    copies_error,
    vary,
)
from daemon_eval_plugins.backends.openai.served import ServedModel
from daemon_eval_plugins.engines import llama_cpp_body

_PROMPT = "The old ship was in the"
_WORDS, _SPECIAL_TOKENS = 32, 3


class ServerCapabilities:
    """What a server can do. Making this object checks the things that every run needs."""

    def __init__(self, served: ServedModel) -> None:
        self._served, self._tokenizer = served, served.model.tokenizer
        self._prompt_ids = self._tokenizer.encode_prompt(_PROMPT)
        self._check_vocabulary()
        self._check_special_tokens()
        # Neighbours in the vocabulary are about as common, so no one of them wins every draw.
        choices = dict.fromkeys(self._words(2 / 3, _WORDS), MAX_BIAS)
        varied = Request(1, count=DRAWS, temperature=2, bias=choices)
        if not vary(self._texts(_PROMPT, varied)):
            raise copies_error(served.connection)
        self._probes = RuleProbes(self._texts, _PROMPT, varied)
        if served.translate is unknown_engine_body:
            self._recognise_llama_cpp()

    def check(self, request: Request) -> None:
        """Raise `UserError` unless the server would do all that the request asks."""
        check_rules(request, self._served.connection, self._served.body, self._probes.ignored_rule)

    def notes(self) -> list[str]:
        return [UNKNOWN_ENGINE] if self._served.translate is unknown_engine_body else []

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

    def _recognise_llama_cpp(self) -> None:
        """Go by whether a request can set the order, since a gateway may hide the engine's name."""
        self._served.translate, heeds_order = llama_cpp_body, False
        try:
            heeds_order = self._probes.heeds_order
        except ReplyError as error:
            if not error.is_refusal:
                raise
        finally:
            self._served.translate = llama_cpp_body if heeds_order else unknown_engine_body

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
        (text,) = self._texts(_PROMPT, Request(1, temperature=0, bias={token: MAX_BIAS}))
        return text

    def _words(self, share: float, count: int) -> dict[int, str]:
        """Return alphabetic tokens, going backwards from this share of the vocabulary."""
        ids = reversed(range(int(share * len(self._tokenizer.inner))))
        texts = ((token, self._tokenizer.decode([token], self._prompt_ids)) for token in ids)
        return dict(islice((pair for pair in texts if pair[1].strip().isalpha()), count))

    def _texts(self, prompt: str, request: Request) -> list[str]:
        ids = self._tokenizer.encode_prompt(prompt)
        (drawn,) = self._served.sample([Prompt("probe", prompt)], [ids], request)
        return [each.text for each in drawn]
