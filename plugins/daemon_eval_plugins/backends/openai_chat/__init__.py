"""The `openai-chat` backend, which sends messages and gets text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge

from daemon_eval import Context, Continuation, Prompt, Register, Request, hookimpl
from daemon_eval_plugins.backends.server import ServerBackend

if TYPE_CHECKING:
    from daemon_eval_plugins.backends.openai_chat.chat_model import ChatModel


@dataclass
class OpenAiChat(ServerBackend):
    """A chat model on Ollama, a hosted API, or another server with `/v1/chat/completions`.

    `--model` is the server's name for the model.

    Attributes:
        concurrency: The number of requests at once. Each is for one candidate.
        retries: The number of further tries after a 429, a 5xx, a time-out or a lost connection.
    """

    concurrency: Annotated[int, Ge(1)] = field(default=8, kw_only=True)
    # The waits between this many tries outlast a minute, which is the usual span of a rate limit.
    retries: Annotated[int, Ge(0)] = field(default=14, kw_only=True)
    chat_only = True

    @cached_property
    def served(self) -> ChatModel:
        from daemon_eval_plugins.backends.openai_chat.discovery import find_model

        return find_model(self.connection, self.model.name)

    @property
    def served_name(self) -> str:
        return self.served.name

    def depends_on(self, context: Context) -> Mapping[str, object]:
        """Identify the served model without its address, so that a fit holds on any replica."""
        return {"model": self.model.name, "revision": f"chat:{self.served.revision}"}

    def notes(self) -> list[str]:
        return self.served.notes()

    def check_request(self, request: Request) -> None:
        self.served.check(request)

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        self.served.check_length(prompts, request)

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        self.check_request(request)
        return self.served.sample(prompts, request)


@hookimpl
def register_backends(register: Register) -> None:
    register("openai-chat", OpenAiChat)
