"""The `openai` backend. The client is imported only once there is something to ask."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Likelihood,
    Prompt,
    Register,
    Request,
    hookimpl,
)
from daemon_eval_plugins.backends.base import TokenIdBackend
from daemon_eval_plugins.backends.server import ServerBackend

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.openai.capabilities import ServerCapabilities
    from daemon_eval_plugins.backends.openai.served import ServedModel


@dataclass
class OpenAi(ServerBackend, TokenIdBackend):
    """A model on an OpenAI-compatible completions server, such as vLLM, SGLang or llama.cpp.

    Attributes:
        served_as: The server's name for the model, where it has another.
    """

    served_as: str | None = None

    @cached_property
    def served(self) -> ServedModel:
        from daemon_eval_plugins.backends.openai.served import ServedModel

        return ServedModel(self.connection, self.model, self.served_as)

    @property
    def served_name(self) -> str:
        return self.served.card.id

    @cached_property
    def capabilities(self) -> ServerCapabilities:
        from daemon_eval_plugins.backends.openai.capabilities import ServerCapabilities

        return ServerCapabilities(self.served)

    @property
    def abilities(self) -> set[Ability]:
        own: set[Ability] = {"bias", "score"} if self.capabilities.can_score else {"bias"}
        return super().abilities | own

    def depends_on(self, context: Context) -> Mapping[str, object]:
        """Identify the served model without its address, so that a fit holds on any replica."""
        card = self.served.card
        identifying = [card.meta.n_params, card.meta.size, self.tokenizer.inner.chat_template]
        fingerprint = hashlib.sha256(repr(identifying).encode()).hexdigest()[:8]
        return {
            "model": self.model.name,
            "revision": f"server:{card.root or card.id}@{fingerprint}",
        }

    def notes(self) -> list[str]:
        return self.capabilities.notes()

    def check_request(self, request: Request) -> None:
        self.capabilities.check(request)

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        self.check_request(request)
        ids = self._encode_prompts([prompt.text for prompt in prompts], request)
        return self.served.sample(prompts, ids, request)

    def score(
        self,
        prompts: Sequence[str],
        texts: Sequence[str | Sequence[int]],
        request: Request,
        under: Sequence[Request] = (),
    ) -> list[Likelihood]:
        """Score the texts. Each of `under` gets NaN, since it needs whole distributions."""
        pairs = self._encode_pairs(prompts, texts, request)
        for prompt, (context, ids) in zip(prompts, pairs, strict=True):
            self._check_fits(prompt, len(context), len(ids) + 1)
        return [
            Likelihood(ids, logprob, False, [math.nan] * len(under))
            for (_, ids), logprob in zip(pairs, self.served.score(pairs), strict=True)
        ]

    def _check_fits(self, prompt: str, prompt_tokens: int, new_tokens: int) -> None:
        limit = self.served.card.context_length or self.model.context_length
        if limit and prompt_tokens + new_tokens > limit:
            raise self.connection.too_long(limit, prompt, prompt_tokens, new_tokens)


@hookimpl
def register_backends(register: Register) -> None:
    register("openai", OpenAi)
