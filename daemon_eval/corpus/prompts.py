"""Reading a file of prompts that have no references."""

from pathlib import Path

from daemon_eval.corpus.chat_columns import ChatColumns
from daemon_eval.corpus.fields import (
    USUAL_NAMES,
    DataRow,
    columns_of,
    columns_with_names,
    usual_field,
)
from daemon_eval.corpus.messages import holds_messages, is_message, prompt_and_any_reply
from daemon_eval.corpus.opening import format_of, lines_of, open_text
from daemon_eval.corpus.rows import ROW_FORMATS, read_rows
from daemon_eval.util.errors import UserError


def read_prompts(path: Path, encoding: str) -> list[str]:
    """Return a table's prompts or chats, or each line of a text file.

    A chat that ends with an assistant's turn is read without it.
    """
    if format_of(path) not in ROW_FORMATS:
        with open_text(path, encoding) as file:
            return [line.removesuffix("\n") for line in lines_of(file, path)]
    rows = list(read_rows(path, encoding))
    if not (first := next((row for row in rows if not row.is_blank), None)):
        return [""] * len(rows)
    field = usual_field(first, "prompt")
    if field is None and is_message(first):  # The whole file is one conversation.
        rows = [first := DataRow({"messages": [r for r in rows if not r.is_blank]}, str(path))]
    chat = ChatColumns.find(first)
    if chat and field and not holds_messages(field.value(first)):
        # As in a corpus, a plain prompt beside messages is only a copy, unless it is a pair's.
        is_pair = columns_with_names(first, USUAL_NAMES["reference"])
        chat = chat if holds_messages(chat.field.value(first)) and not is_pair else None
    if chat:
        return ["" if r.is_blank else prompt_and_any_reply(chat.turns(r), r.where)[0] for r in rows]
    if not (field := field or usual_field(first, "text")):
        raise UserError(f"{first.where} has no column named prompt. {columns_of(first)}")
    return list(map(field.text, rows))
