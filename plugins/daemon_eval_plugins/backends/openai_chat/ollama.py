"""A chat model on Ollama, which is reached through Ollama's own route, `/api/chat`.

Its `/v1` route drops top_k, min_p and the repeat penalty, and leaves them to the model's defaults.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from daemon_eval import Request, messages_of
from daemon_eval_plugins.backends.connection import Body, Connection
from daemon_eval_plugins.backends.openai_chat.chat_model import HELLO, ChatModel, Reply
from daemon_eval_plugins.engines.ollama import Runner, ollama_options


class Version(BaseModel):
    version: str


class Tag(BaseModel):
    name: str
    digest: str = ""
    context_length: int | None = None


class Tags(BaseModel):
    models: list[Tag]


class Message(BaseModel):
    content: str = ""
    thinking: str = ""


class Rendering(BaseModel):
    rendered_template: str | None = None


class ChatReply(BaseModel):
    message: Message
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None
    rendering: Rendering = Field(Rendering(), alias="_debug_info")

    def reply(self) -> Reply:
        text, reasoning = self.message.content, self.message.thinking
        # Ollama gives no reason when it cuts off a text that repeats one token some 30 times.
        reason = self.done_reason or "length"
        return Reply(
            text, reasoning, bool(reasoning), reason, self.prompt_eval_count, self.eval_count
        )


class ModelDescription(BaseModel):
    system: str = ""
    messages: list[object] = []


class OllamaModel(ChatModel):
    def __init__(self, connection: Connection, tag: Tag) -> None:
        # The digest covers the weights, the template and the Modelfile's parameters.
        super().__init__(connection, tag.name, tag.digest[:12])
        # This request also loads the model, after which Ollama tells the length of its context.
        hello = {"messages": messages_of(HELLO), "options": {"num_predict": 1}, "shift": False}
        (rendered,) = self._chat([{**hello, "_debug_render_only": True}])
        if rendered.rendering.rendered_template == HELLO:
            raise connection.error(
                f"has no chat template for {tag.name}. Add a TEMPLATE to its Modelfile."
            )
        loaded = connection.get(f"{connection.root}/api/ps", Tags).models
        self.context_length = next((m.context_length for m in loaded if m.digest == tag.digest), 0)
        # Ollama does not say which runner has the model. Only its own has the temperature first.
        self._runner: Runner = "ollama"
        if not self.probes.temperature_comes_first("transformers"):
            self._runner = "llama.cpp"
            self.probes.varied = replace(self.probes.varied, order="llama.cpp")

    def body(self, request: Request) -> dict[str, Any]:
        options = request.template_options
        return {
            "options": ollama_options(request, self._runner),
            "think": options.get("reasoning_effort", options.get("enable_thinking", False)),
            # By default it drops the start of a chat that overflows the context, and says nothing.
            "truncate": False,
            "shift": False,
        }

    def send(self, body: Body, chats: Sequence[tuple[list[dict[str, str]], int]]) -> list[Reply]:
        bodies = [
            {**body, "messages": messages, "options": {**body["options"], "seed": seed}}
            for messages, seed in chats
        ]
        return [each.reply() for each in self._chat(bodies)]

    def notes(self) -> list[str]:
        route = f"{self.connection.root}/api/show"
        (model,) = self.connection.post(route, [{"model": self.name}], ModelDescription)
        notes = []
        if model.system:
            notes.append(
                f"Where a chat has no system message, Ollama adds that of {self.name}: "
                f"{self.connection.quote(model.system)}."
            )
        if model.messages:
            notes.append(f"Ollama starts each chat with the MESSAGE lines of {self.name}.")
        return notes

    def _chat(self, bodies: Sequence[Body]) -> list[ChatReply]:
        named = [{"model": self.name, "stream": False, **body} for body in bodies]
        return self.connection.post(f"{self.connection.root}/api/chat", named, ChatReply)
