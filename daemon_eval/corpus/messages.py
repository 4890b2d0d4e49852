"""Reading a list of messages, as OpenAI's API and ShareGPT write them, and making it a prompt."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from daemon_eval.api.conversation import Conversation
from daemon_eval.util.errors import UserError, excerpt

Messages = list[dict[str, str]]

TOOL_CALLS, MEDIA = "with tool calls", "with images or other media"
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "bot", "model"), "assistant"),
}
_TOOL = re.compile("tool|function|observation|ipython")
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("thinking", "redacted_thinking", "reasoning")
# A table's cell holds a list as text.
_WRITTEN_LIST = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")


class UnusableChat(UserError):
    """A well-formed conversation that cannot be a prompt. A corpus skips it, and counts it."""

    def __init__(self, where: str, reason: str) -> None:
        super().__init__(f"{where} is a conversation {reason}, which cannot be used.")
        self.reason = reason


def holds_messages(value: Any) -> bool:
    """Tell whether a cell is a list of messages, or such a list written as text."""
    if isinstance(value, str):
        return bool(_WRITTEN_LIST.match(value))
    value = _plain(value)
    return isinstance(value, list | tuple) and any(map(is_message, value))


def is_message(value: object) -> bool:
    """Tell whether a value is one turn of a conversation."""
    return isinstance(value, Mapping) and ("role" in value or {"from", "value"} <= value.keys())


def read_messages(value: Any, where: str) -> Messages:
    """Return a cell's turns, with the roles `system`, `user` and `assistant`, and only text."""
    value = _plain(value)
    if isinstance(value, str) and holds_messages(value):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{where}: the messages {excerpt(value)} are not valid JSON. Write them with "
                "json.dumps, or save the data as JSON lines."
            ) from error
    if not isinstance(value, list | tuple) or not all(map(is_message, value)):
        raise UserError(
            f"{where}: {excerpt(str(value))} is not a list of messages. Write each one as "
            '{"role": "user", "content": "…"}.'
        )
    turns = [_turn(message, where) for message in value]
    return [turn for turn in turns if turn["role"] != "system" or turn["content"].strip()]


def as_prompt(turns: Sequence[Mapping[str, str]], where: str) -> str:
    """Return the prompt that asks for the next turn. A user's lone message is a plain string."""
    if not turns or turns[-1]["role"] != "user":
        raise UnusableChat(where, "with no user's turn to reply to")
    if not turns[-1]["content"].strip():
        raise UnusableChat(where, "with an empty question")
    return turns[0]["content"] if len(turns) == 1 else Conversation(turns)


def prompt_and_reply(turns: Messages, where: str) -> tuple[str, str]:
    """Return all that comes before the last assistant turn, and that turn's text."""
    replies = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
    if not replies:
        raise UnusableChat(where, "with no assistant turn")
    return as_prompt(turns[: replies[-1]], where), turns[replies[-1]]["content"]


def prompt_and_any_reply(turns: Messages, where: str) -> tuple[str, str | None]:
    """Do as `prompt_and_reply`, but a conversation that ends with the user is a whole prompt."""
    if turns and turns[-1]["role"] == "assistant":
        return prompt_and_reply(turns, where)
    return as_prompt(turns, where), None


def given_prompt(given: Any, where: str) -> str:
    """Return a caller's prompt, which is a text or a list of messages."""
    if isinstance(given, str):
        return given
    if not holds_messages(given):
        raise UserError(f"{where} is {repr(given)[:80]}. Give a text, or a list of messages.")
    return as_prompt(read_messages(given, where), where)


def _turn(message: Mapping[str, Any], where: str) -> dict[str, str]:
    speaker, content = ("role", "content") if message.get("role") else ("from", "value")
    role = str(message.get(speaker)).strip().lower()
    if _TOOL.search(role) or any(_plain(message.get(k)) for k in ("tool_calls", "function_call")):
        raise UnusableChat(where, TOOL_CALLS)
    if any(_plain(message.get(key)) for key in ("images", "audio")):
        raise UnusableChat(where, MEDIA)
    if role not in _ROLES:
        raise UnusableChat(where, "with a role other than system, user or assistant")
    if content not in message:
        raise UserError(f"{where}: a message of the {role} has no {content!r}. Put its text there.")
    return {"role": _ROLES[role], "content": _text(_plain(message[content]), where)}


def _text(content: Any, where: str) -> str:
    """Return a turn's text. Several parts are joined by line breaks, as vLLM joins them."""
    if not isinstance(content, list | tuple | Mapping):
        return "" if content is None else str(content)
    texts = []
    for part in [content] if isinstance(content, Mapping) else content:
        fields = part if isinstance(part, Mapping) else {"text": part}
        kind = str(fields.get("type") or "text")
        if kind in _TEXT_PARTS and isinstance(fields.get("text"), str):
            texts.append(fields["text"])
        elif kind not in _REASONING_PARTS:
            raise UnusableChat(where, TOOL_CALLS if _TOOL.search(kind) else MEDIA)
    return "\n".join(texts)


def _plain(value: Any) -> Any:
    """Turn an array into a list, since pandas holds a cell's list as one."""
    return value.tolist() if hasattr(value, "tolist") else value
