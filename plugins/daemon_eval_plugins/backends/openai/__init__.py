"""The `openai` backend. The client is imported only once there is something to ask."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Gt

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Likelihood,
    Prompt,
    Register,
    Request,
    UserError,
    excerpt,
    hookimpl,
)
from daemon_eval_plugins.backends.base import TokenIdBackend

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.openai.capabilities import ServerCapabilities
    from daemon_eval_plugins.backends.openai.served import ServedModel

# The address is stored and shown, so it has no room for a password or a token.
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?(/[^\s@?#]*)?")
_ROUNDS_PER_BATCH = 8  # The server is partly idle while a batch's last requests finish.


@dataclass
class OpenAi(TokenIdBackend):
    """A model on an OpenAI-compatible completions server, such as vLLM, SGLang or llama.cpp.

    Attributes:
        base_url: The server's address, which usually ends in `/v1`.
        served_as: The server's name for the model, where it has another.
        concurrency: The number of requests at once. Each is for one candidate.
        retries: The number of further tries after a 429, a 5xx, a time-out or a lost connection.
        timeout: The seconds to wait for a reply, including time in the server's queue.
    """

    base_url: str
    served_as: str | None = None
    concurrency: Annotated[int, Ge(1)] = 32
    retries: Annotated[int, Ge(0)] = 5
    timeout: Annotated[float, Gt(0)] = 600

    def __post_init__(self) -> None:
        if not _ADDRESS.fullmatch(self.base_url):
            raise UserError(
                "base_url must be an address such as http://127.0.0.1:8000/v1, with no user, "
                "password or query in it. Put any key in the variable DAEMON_EVAL_API_KEY."
            )

    @cached_property
    def served(self) -> "ServedModel":
        from daemon_eval_plugins.backends.openai.connection import Connection
        from daemon_eval_plugins.backends.openai.served import ServedModel

        connection = Connection(self.base_url, self.concurrency, self.retries, self.timeout)
        return ServedModel(connection, self.model, self.served_as)

    @cached_property
    def capabilities(self) -> "ServerCapabilities":
        from daemon_eval_plugins.backends.openai.capabilities import ServerCapabilities

        return ServerCapabilities(self.served)

    @property
    def abilities(self) -> set[Ability]:
        return {"sample", "bias", "score"} if self.capabilities.can_score else {"sample", "bias"}

    def depends_on(self, context: Context) -> Mapping[str, object]:
        """Identify the served model without its address, so that a fit holds on any replica."""
        card = self.served.card
        identifying = [card.meta.n_params, card.meta.size, self.tokenizer.inner.chat_template]
        fingerprint = hashlib.sha256(repr(identifying).encode()).hexdigest()[:8]
        return {
            "model": self.model.name,
            "revision": f"server:{card.root or card.id}@{fingerprint}",
        }

    def signature(self, context: Context) -> dict[str, object]:
        """Leave out concurrency and retries, so that a stopped run can resume with others."""
        return super().signature(context) | {"spec": [self.base_url, self.served.card.id]}

    def check_request(self, request: Request) -> None:
        self.capabilities.check(request)

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        return _ROUNDS_PER_BATCH * self.concurrency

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
        card = self.served.card
        limit = card.max_model_len or card.meta.n_ctx or self.model.context_length
        if limit and prompt_tokens + new_tokens > limit:
            raise self.served.connection.error(
                f"has a context of {limit} tokens, but the prompt {excerpt(prompt)} takes "
                f"{prompt_tokens} and {new_tokens} more are needed. Lower --max-new-tokens or "
                "--prompt-tokens, or start the server with a longer context."
            )


@hookimpl
def register_backends(register: Register) -> None:
    register("openai", OpenAi)
