"""A prompt that is a conversation, and the messages that a chat model gets for any prompt."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from daemon_eval.api.request import Request

_LIKE_A_SPEAKER = re.compile(r"^(?= *(?:System|User|Assistant):)", re.MULTILINE)


class Conversation(str):
    """A prompt that has earlier turns, or a system message of its own.

    It is a string, so it goes wherever a prompt does. Its text is a transcript that ends with
    `Assistant:`, for people, metrics and models without a chat template to read. A chat model gets
    its `messages`. String methods such as `strip` return plain text, which has no messages.

    Args:
        messages: The turns, each with a `role` (`system`, `user` or `assistant`) and a `content`.
    """

    __slots__ = ("_turns",)
    _turns: tuple[tuple[str, str], ...]

    def __new__(cls, messages: Iterable[Mapping[str, str]]) -> Self:
        turns = tuple((message["role"], message["content"]) for message in messages)
        # A line that looks like a new turn is indented, so no two conversations share a transcript.
        lines = (f"{role.title()}: {_LIKE_A_SPEAKER.sub(' ', text)}" for role, text in turns)
        self = super().__new__(cls, "\n\n".join([*lines, "Assistant:"]))
        self._turns = turns
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.messages,)

    @property
    def messages(self) -> list[dict[str, str]]:
        """The turns, in a new list."""
        return [{"role": role, "content": text} for role, text in self._turns]


def opening(prompt: str) -> str:
    """Return a conversation's first user's turn, which its branches share, or a plain prompt."""
    if not isinstance(prompt, Conversation):
        return prompt
    return next((turn["content"] for turn in prompt.messages if turn["role"] == "user"), prompt)


def stored_prompt(record: Mapping[str, Any]) -> str:
    """Return the prompt of a record that was read from JSON, with its messages if it had any."""
    return Conversation(record["messages"]) if record.get("messages") else record["prompt"]


def with_stored_prompts(items: Iterable[Any], records: Iterable[Mapping[str, Any]]) -> list[Any]:
    """Give dataclasses that were rebuilt from these records the messages of their prompts again."""
    return [replace(x, prompt=stored_prompt(own)) for x, own in zip(items, records, strict=True)]


def messages_of(prompt_text: str, request: Request | None = None) -> list[dict[str, str]]:
    """Return the messages that a chat model gets for a prompt, each with a `role` and a `content`.

    A plain string is one message from the user, whatever it says.

    Args:
        prompt_text: The prompt as it was given to you, which may be a `Conversation`.
        request: Its `system` message comes first, unless the conversation opens with its own.
    """
    if isinstance(prompt_text, Conversation):
        messages = prompt_text.messages
    else:
        messages = [{"role": "user", "content": prompt_text}]
    if request and request.system and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": request.system})
    return messages
