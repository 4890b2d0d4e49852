"""Chat models behind `/v1/chat/completions`, on engines whose every setting is known."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from annotated_types import Len
from pydantic import BaseModel

from daemon_eval import Request
from daemon_eval_plugins.backends.connection import Body, Connection
from daemon_eval_plugins.backends.openai.body import ANY_TEXT, TRANSLATIONS
from daemon_eval_plugins.backends.openai.replies import Completion, ModelCard
from daemon_eval_plugins.backends.openai_chat.chat_model import ChatModel, Reply
from daemon_eval_plugins.engines import llama_cpp_body


class Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    # Servers differ on this field's name.
    reasoning_content: str | None = None
    reasoning: str | None = None


class Choice(BaseModel):
    message: Message
    finish_reason: str | None = None


class TokenDetails(BaseModel):
    reasoning_tokens: int | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: TokenDetails | None = None


class ChatCompletion(BaseModel):
    choices: Annotated[list[Choice], Len(1, 1)]
    usage: Usage | None = None
    system_fingerprint: str | None = None
    timings: object = None  # Only llama.cpp sends this.

    def reply(self) -> Reply:
        (choice,), usage = self.choices, self.usage or Usage()
        message, details = choice.message, usage.completion_tokens_details or TokenDetails()
        reasoning = message.reasoning_content or message.reasoning or ""
        return Reply(
            message.content or message.refusal or "",
            reasoning,
            bool(reasoning or details.reasoning_tokens),
            choice.finish_reason,
            usage.prompt_tokens,
            usage.completion_tokens,
        )


class RenderedPrompt(BaseModel):
    prompt: str


class CompletionsModel(ChatModel):
    if_unparsed: Callable[[Body], ChatCompletion] | None = None

    def __init__(self, connection: Connection, card: ModelCard) -> None:
        size = f"@{card.meta.size}" if card.meta.size else ""
        super().__init__(connection, card.id, f"{card.root or card.id}{size}")
        self.card, self.context_length = card, card.context_length

    def send(self, body: Body, chats: Sequence[tuple[list[dict[str, str]], int]]) -> list[Reply]:
        whole = [{**body, "messages": messages, "seed": seed} for messages, seed in chats]
        return [completion.reply() for completion in self.complete(whole)]

    def complete(self, bodies: Sequence[Body]) -> list[ChatCompletion]:
        named = [{"model": self.name, **body} for body in bodies]
        return self.connection.post("/chat/completions", named, ChatCompletion, self.if_unparsed)


def _template_variables(request: Request) -> dict[str, Any]:
    """Turn thinking off unless it is asked for, as the local backend does."""
    return {"chat_template_kwargs": {"enable_thinking": False, **request.template_options}}


class VllmModel(CompletionsModel):
    """A model on vLLM, or on SGLang, which has much the same fields."""

    def body(self, request: Request) -> dict[str, Any]:
        return TRANSLATIONS[self.card.owned_by](request, ()) | _template_variables(request)


class LlamaCppModel(CompletionsModel):
    def body(self, request: Request) -> dict[str, Any]:
        return llama_cpp_body(request) | _template_variables(request)

    def ignored_rule(self, request: Request) -> str | None:
        return super().ignored_rule(request) or (None if self.probes.heeds_order else "order")

    def if_unparsed(self, body: Body) -> ChatCompletion:
        """Draw the same text as a plain completion, which may have half a character in it."""
        post, route = self.connection.post, f"{self.connection.root}/apply-template"
        (rendered,) = post(route, [body], RenderedPrompt)
        plain = {**body, "prompt": rendered.prompt, **ANY_TEXT}
        (completion,) = post("/completions", [plain], Completion)
        (choice,), opened = completion.choices, rendered.prompt.rstrip().endswith("<think>")
        message = Message(content="<think>" * opened + choice.text)
        return ChatCompletion(
            choices=[Choice(message=message, finish_reason=choice.finish_reason)],
            usage=Usage(**completion.usage.model_dump()),
        )
