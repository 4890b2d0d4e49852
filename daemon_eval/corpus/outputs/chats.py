"""Turning rows that hold chats into rows with a plain column for each part, for `score`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from daemon_eval.corpus.chat_columns import PASSAGES, ChatColumns, reply_turns
from daemon_eval.corpus.fields import (
    USUAL_NAMES,
    DataRow,
    Field,
    columns_with_names,
    simplified,
    usual_field,
)
from daemon_eval.corpus.messages import (
    UnusableChat,
    holds_messages,
    prompt_and_any_reply,
    prompt_and_reply,
)
from daemon_eval.corpus.outputs.columns import ColumnNames, longest_cells
from daemon_eval.util.errors import UserError


class ChatRows(NamedTuple):
    """The rows, the names of their new columns, and the number of rows skipped, by reason."""

    rows: list[DataRow]
    names: ColumnNames
    skipped: Counter[str]


def flatten_chats(rows: Sequence[DataRow], names: ColumnNames) -> ChatRows | None:
    """Give each chat's prompt, and its last assistant turn, a column. Return None for no chats.

    That turn is the reference, unless the chat's column was named as the generated text.
    """
    sample = longest_cells(rows)
    if not (chat := _chat_columns(sample, names)):
        return None
    column, asked = chat.field.path[0], chat.describe(sample).replace("'", "")
    last = f"the last assistant turn of {column}"
    is_generated = simplified(names.text) == simplified(column) and not chat.is_instruction
    texts = columns_with_names(sample, [*USUAL_NAMES["output"], *USUAL_NAMES["text"]])
    if not (names.text or texts or chat.is_instruction):
        raise UserError(
            f"{sample.where} has no column for the generated text. Name one with --text-field. If "
            f"a model wrote each chat's last turn, give --text-field {column!r}."
        )
    flat, skipped = list[DataRow](), Counter[str]()
    split = prompt_and_reply if is_generated else prompt_and_any_reply
    for row in rows:
        try:
            prompt, reply = split(chat.turns(row), row.where)
            cells = {
                key: _reply(row, key) if holds_messages(value) and _is_read(key, names) else value
                for key, value in row.items()
                if key != column
            }
        except UnusableChat as error:
            skipped[error.reason] += 1
            continue
        ending = {} if reply is None else {last: reply}
        flat.append(DataRow({**cells, asked: prompt, **ending}, row.where))
    if is_generated:
        names = replace(names, text=last)
    elif names.reference is None and any(last in row for row in flat):
        names = replace(names, reference=last)
    passages = columns_with_names(sample, PASSAGES) if chat.is_instruction else []
    if names.document is None and passages:
        names = replace(names, document=passages[0])
    return ChatRows(flat, replace(names, prompt=asked), skipped)


def _chat_columns(sample: DataRow, names: ColumnNames) -> ChatColumns | None:
    """Find the chat, unless the prompt is a plain column, or the user reads the chat by paths."""
    if names.prompt is None:
        prompt = usual_field(sample, "prompt")
    else:
        prompt = next((Field((x,)) for x in columns_with_names(sample, [names.prompt])), None)
    # In a file of generated texts, a column named `system` says who wrote them.
    if prompt or names.prompt is not None:
        is_chat = prompt and holds_messages(prompt.value(sample))
        return ChatColumns(prompt, reads_system=False) if prompt and is_chat else None
    chat = ChatColumns.find(sample)
    paths = [x.partition(".")[0] for x in (names.text, names.reference) if x and "." in x]
    if not chat or columns_with_names(paths, chat.field.path):
        return None
    return replace(chat, reads_system=False)


def _is_read(column: str, names: ColumnNames) -> bool:
    named = filter(None, (names.text, names.reference))
    usual = (name for role in ("output", "reference") for name in USUAL_NAMES[role])
    return bool(columns_with_names([column], [*named, *usual]))


def _reply(row: DataRow, column: str) -> str:
    """Return the last assistant turn of a cell that holds a reply as a list of messages."""
    replies = [turn for turn in reply_turns(Field((column,)), row) if turn["role"] == "assistant"]
    if not replies:
        raise UnusableChat(row.where, "with no assistant turn")
    return replies[-1]["content"]
