"""Finding the columns in which a row holds a chat: messages, ShareGPT, Alpaca or Dolly."""

import json
from contextlib import suppress
from dataclasses import dataclass

from daemon_eval.corpus.fields import (
    CONVERSATION_NAMES,
    DataRow,
    Field,
    columns_with_names,
    simplified,
    usual_field,
)
from daemon_eval.corpus.messages import (
    MEDIA,
    TOOL_CALLS,
    Messages,
    UnusableChat,
    holds_messages,
    read_messages,
)
from daemon_eval.corpus.normalize import to_json_value
from daemon_eval.util.errors import UserError

PASSAGES = ("input", "context")
_PASSAGES = [Field((name,)) for name in PASSAGES]
SYSTEMS = ("system", "system_prompt", "system_message")
_HISTORY = Field(("history",))
_UNUSABLE = {
    **dict.fromkeys(("tools", "functions"), TOOL_CALLS),
    **dict.fromkeys(("image", "images", "audio", "audios", "video", "videos"), MEDIA),
}


@dataclass(frozen=True)
class ChatColumns:
    """Where a row keeps its turns.

    Attributes:
        field: The field that holds a list of messages, or else the user's last turn as text.
        is_instruction: Whether it is an instruction, which a passage and a history may go with.
        reads_system: Whether a column named just `system` holds a system message, as the others
            of `SYSTEMS` always do.
    """

    field: Field
    is_instruction: bool = False
    reads_system: bool = True

    @classmethod
    def find(cls, row: DataRow) -> ChatColumns | None:
        """Return the row's chat columns by their usual names, or None if it has none."""
        for column in columns_with_names(row, CONVERSATION_NAMES):
            cell = row[column]
            if holds_messages(cell) or (_is_empty(cell) and not usual_field(row, "text")):
                return cls(Field((column,)))
        if (prompt := usual_field(row, "prompt")) and holds_messages(prompt.value(row)):
            return cls(prompt)
        found = columns_with_names(row, ["instruction"])
        return cls(Field((found[0],)), is_instruction=True) if found else None

    def describe(self, row: DataRow) -> str:
        """Name the columns that make the prompt, for a note."""
        names = self._system_names + ["history", *PASSAGES] * self.is_instruction
        others = " and ".join(map(repr, columns_with_names(row, names)))
        return f"{self.field} with any {others}" if others else str(self.field)

    def passage(self, row: DataRow) -> str:
        """Return the text that an instruction is about, which may be empty."""
        passages = (field.text(row) for field in _PASSAGES if self.is_instruction)
        return "\n\n".join(passage for passage in passages if passage.strip())

    def turns(self, row: DataRow) -> Messages:
        """Return the row's turns, or raise `UnusableChat`."""
        for column, value in row.items():
            if (reason := _UNUSABLE.get(simplified(column))) and not _is_empty(value):
                raise UnusableChat(row.where, reason)
        turns = self._own_turns(row)
        texts = (Field((name,)).text(row) for name in self._system_names)
        system = next(filter(str.strip, texts), None)
        if system and not (turns and turns[0]["role"] == "system"):
            return [{"role": "system", "content": system}, *turns]
        return turns

    @property
    def _system_names(self) -> list[str]:
        return [name for name in SYSTEMS if self.reads_system or name != "system"]

    def _own_turns(self, row: DataRow) -> Messages:
        value = self.field.value(row)
        if self.is_instruction:
            parts = (self.field.text(row), self.passage(row))
            question = "\n\n".join(part for part in parts if part.strip())
            return [*_history(row), {"role": "user", "content": question}]
        if _is_empty(value):
            return []
        is_named_a_list = columns_with_names(self.field.path[-1:], CONVERSATION_NAMES)
        if isinstance(value, str) and not (holds_messages(value) or is_named_a_list):
            return [{"role": "user", "content": value}]
        return read_messages(value, row.where)


def reply_turns(field: Field, row: DataRow) -> Messages:
    """Return the turns of a field that holds a reply, as text or as a list of messages."""
    if holds_messages(value := field.value(row)):
        return read_messages(value, row.where)
    return [{"role": "assistant", "content": "" if _is_empty(value) else field.text(row)}]


def _history(row: DataRow) -> Messages:
    """Read the earlier turns of an instruction, which are messages or [question, answer] pairs."""
    history = _HISTORY.value(row)
    if _is_empty(history):
        return []
    if holds_messages(history):
        return read_messages(history, row.where)
    with suppress(TypeError, ValueError, RecursionError):
        pairs = json.loads(history) if isinstance(history, str) else to_json_value(history)
        if all(isinstance(pair, list) for pair in pairs):
            sides = (zip(("user", "assistant"), pair, strict=True) for pair in pairs)
            turns = [{"role": role, "content": text} for side in sides for role, text in side]
            return read_messages(turns, row.where)
    raise UserError(
        f"{row.where}: 'history' is not a list of messages or of [question, answer] pairs. "
        "Write it so, or rename the column."
    )


def _is_empty(value: object) -> bool:
    if isinstance(value, str):
        return value.strip() in ("", "[]")
    return not isinstance(value, bytes) and not to_json_value(value, depth=1)
