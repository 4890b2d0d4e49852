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
    Backend,
    Context,
    Continuation,
    Likelihood,
    Prompt,
    Register,
    Request,
    Tokenizer,
    UserError,
    excerpt,
    hookimpl,
)

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.openai.probes import Probes
    from daemon_eval_plugins.backends.openai.served import ServedModel

# The address is stored and shown, so it has no room for a password or a token.
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?(/[^\s@?#]*)?")
_ROUNDS_PER_BATCH = 8  # the server is part idle while a batch's last requests finish


@dataclass
class OpenAi(Backend):
    """A model on an OpenAI-compatible completions server, such as vLLM, SGLang or llama.cpp."""

    base_url: str
    served_as: str | None = None  # the server's name for the model, where it has another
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
    def probes(self) -> "Probes":
        from daemon_eval_plugins.backends.openai.probes import Probes

        return Probes(self.served)

    @property
    def abilities(self) -> set[Ability]:
        return {"sample", "bias", "score"} if self.probes.scores else {"sample", "bias"}

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.tokenizer

    def depends_on(self, context: Context) -> Mapping[str, object]:
        """The revision leaves out the address, so that a fit holds on any replica."""
        card = self.served.card
        traits = [card.meta.n_params, card.meta.size, self.tokenizer.inner.chat_template]
        short = hashlib.sha256(repr(traits).encode()).hexdigest()[:8]
        return {"model": self.model.name, "revision": f"server:{card.root or card.id}@{short}"}

    def signature(self, context: Context) -> dict[str, object]:
        """A run that a busy server stopped goes on with less concurrency, or more retries."""
        return super().signature(context) | {"spec": [self.base_url, self.served.card.id]}

    def check_request(self, request: Request) -> None:
        self.probes.check(request)

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        self._encode(prompts, request)

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        return _ROUNDS_PER_BATCH * self.concurrency

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        self.check_request(request)
        return self.served.sample(
            prompts, self._encode([p.text for p in prompts], request), request
        )

    def score(
        self,
        prompts: Sequence[str],
        texts: Sequence[str | Sequence[int]],
        request: Request,
        under: Sequence[Request] = (),
    ) -> list[Likelihood]:
        """Each of `under` gets NaN, since it would take the whole distribution at every token."""
        pairs = [
            self.tokenizer.encode_pair(prompt, text, request)
            for prompt, text in zip(prompts, texts, strict=True)
        ]
        for prompt, (start, ids) in zip(prompts, pairs, strict=True):
            self._check_room(prompt, len(start), len(ids) + 1)
        return [
            Likelihood(ids, logprob, False, [math.nan] * len(under))
            for (_, ids), logprob in zip(pairs, self.served.score(pairs), strict=True)
        ]

    def _encode(self, prompts: Sequence[str], request: Request) -> list[list[int]]:
        encoded = [self.tokenizer.encode_prompt(p, request) for p in prompts]
        for prompt, ids in zip(prompts, encoded, strict=True):
            self._check_room(prompt, len(ids), request.max_new_tokens)
        return encoded

    def _check_room(self, prompt: str, taken: int, wanted: int) -> None:
        card = self.served.card
        limit = card.max_model_len or card.meta.n_ctx or self.model.context_length
        if limit and taken + wanted > limit:
            raise self.served.connection.error(
                f"has a context of {limit} tokens, but the prompt {excerpt(prompt)} takes {taken} "
                f"and {wanted} more are needed. Lower --max-new-tokens or --prompt-tokens, or "
                "start the server with a longer context."
            )


@hookimpl
def register_backends(register: Register) -> None:
    register("openai", OpenAi)
