"""A chat model on a hosted API, or on any server whose engine is not known."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from daemon_eval import Request, messages_of
from daemon_eval_plugins.backends.connection import Body, Connection, ReplyError
from daemon_eval_plugins.backends.openai.body import unknown_engine_body
from daemon_eval_plugins.backends.openai.probes import UNKNOWN_ENGINE
from daemon_eval_plugins.backends.openai.replies import ModelCard
from daemon_eval_plugins.backends.openai_chat.chat_model import HELLO
from daemon_eval_plugins.backends.openai_chat.completions import ChatCompletion, CompletionsModel

# The protocol's rules are off at these values. Of two that a server objects to, the first goes.
_OFF = {"presence_penalty": 0, "frequency_penalty": 0, "top_p": 1, "temperature": 1}
_TOKENS_TO_REASON = 1024
_CHARACTERS_PER_TOKEN = 5


class HostedModel(CompletionsModel):
    """Such a server may refuse a field that it lacks, so it gets only the ones that it needs.

    Attributes:
        greeting: The server's reply to a first, plain request.
    """

    template_options = ("reasoning_effort",)

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection, ModelCard(id=name))
        self._limit_field = "max_tokens"
        self._refused_fields: set[str] = set()
        self.greeting = self._greet()

    def body(self, request: Request) -> dict[str, Any]:
        plain, asked = map(unknown_engine_body, (Request(request.max_new_tokens), request))
        return {
            **{name: off for name, off in _OFF.items() if name not in self._refused_fields},
            **{name: value for name, value in asked.items() if value != plain.get(name)},
            self._limit_field: request.max_new_tokens,
            **request.template_options,
        }

    def complete(self, bodies: Sequence[Body]) -> list[ChatCompletion]:
        if "seed" in self._refused_fields:
            bodies = [{name: x for name, x in body.items() if name != "seed"} for body in bodies]
        return super().complete(bodies)

    def ignored_rule(self, request: Request) -> str | None:
        if not request.rules and self._refuses_other_temperatures:
            return None
        return super().ignored_rule(request)

    def probe_texts(self, prompt: str, request: Request) -> list[str]:
        """Leave room for any hidden reasoning, and then compare only the start of each answer."""
        greeting, length = self.greeting.reply(), request.max_new_tokens
        if greeting.reasoning or not greeting.reasoned:
            return super().probe_texts(prompt, request)
        longer = replace(request, max_new_tokens=length + _TOKENS_TO_REASON)
        texts = super().probe_texts(prompt, longer)
        return [text[: _CHARACTERS_PER_TOKEN * length] for text in texts]

    def notes(self) -> list[str]:
        notes = [UNKNOWN_ENGINE]
        if refused := ", ".join(sorted(self._refused_fields)):
            notes.append(f"The server refuses {refused}, so its own defaults stand for them.")
        return notes

    @cached_property
    def _refuses_other_temperatures(self) -> bool:
        """Some reasoning models do, and so can be sampled only as they are."""
        try:
            self.ask_once(HELLO, Request(_TOKENS_TO_REASON, temperature=0))
        except ReplyError as error:
            if error.is_refusal:
                return True
            raise
        return False

    def _greet(self) -> ChatCompletion:
        """Send a plain request, leaving out each field that the server refuses by name."""
        while True:
            body = self.body(Request(_TOKENS_TO_REASON))
            try:
                return self.complete([{**body, "messages": messages_of(HELLO), "seed": 0}])[0]
            except ReplyError as error:
                named = set(re.findall(r"\w+", error.said)) - self._refused_fields
                refused = [name for name in ("seed", *_OFF) if name in named]
                if not error.is_refusal:
                    raise
                if "max_completion_tokens" in named and "max_tokens" in body:
                    self._limit_field = "max_completion_tokens"
                elif refused:
                    self._refused_fields.add(refused[0])
                else:
                    raise
