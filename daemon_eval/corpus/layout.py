"""Turning rows into documents, or into prompt and reference pairs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.corpus.chat_columns import PASSAGES, SYSTEMS, ChatColumns, reply_turns
from daemon_eval.corpus.fields import (
    CONVERSATION_NAMES,
    DataRow,
    Field,
    columns_of,
    columns_with_names,
    find_field,
    usual_field,
    without_fields,
)
from daemon_eval.corpus.messages import Messages, UnusableChat, holds_messages, prompt_and_reply
from daemon_eval.corpus.normalize import normalize_text
from daemon_eval.util.errors import UserError

# Beside a chat, any of these columns may hold its turns again, and show decoders the reference.
_COPIES = [Field((name,)) for name in ("text", "prompt", *CONVERSATION_NAMES)]


@dataclass(frozen=True, kw_only=True)
class SkippedRow(Document):
    """An empty document in place of a row that cannot be used. The split counts it by `reason`."""

    reason: str


@dataclass(frozen=True)
class Layout:
    """The fields of a row that hold its text. One that is None is found by its usual names.

    A field is a column's name, or a dotted path such as `answers.0.text`. Chats are read as
    pairs, whether they are lists of messages or instructions with a passage.

    Attributes:
        text: The field that holds a document. It cannot be given with `prompt` or `reference`.
        prompt: The field that holds a pair's prompt.
        reference: The field that holds a pair's reference.
        document: The field that names a row's source. Rows of one source are one document.
        notes: Sentences that say which fields have been read so far, for `Corpus.reading_notes`.
    """

    text: str | None = None
    prompt: str | None = None
    reference: str | None = None
    document: str | None = None
    notes: list[str] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        if self.text and (self.prompt or self.reference):
            raise UserError(
                "Give text-field for documents, or prompt-field and reference-field for pairs, "
                "but not both."
            )

    @property
    def names(self) -> list[str]:
        """The fields that were given, by which `read_rows` can find a table's header."""
        return [name for name in (self.text, self.prompt, self.reference, self.document) if name]

    def read(self, rows: Iterable[DataRow]) -> Iterator[Document | Pair]:
        """Yield a document or a pair for each row.

        Args:
            rows: The rows. The first that is not blank decides which fields are read.
        """
        convert = None
        for row in rows:
            if convert is None and row.is_blank:
                yield Document("")
            else:
                convert = convert or self._converter(row)
                yield convert(row)

    def _converter(self, first: DataRow) -> Callable[[DataRow], Document | Pair]:
        document = find_field(first, "document", self.document) if self.document else None
        if chat := self._chat(first):
            return self._chat_converter(first, *chat, document)
        fields = self._fields(first)
        roles = ("prompt", "reference") if len(fields) == 2 else ("text",)
        read = ", ".join(f"the {role} from {own}" for role, own in zip(roles, fields, strict=True))
        self._note(f"Read in the data: {read}.")
        if len(fields) == 2:
            self._note_unread(first, fields)
        # Beside a pair, a `text` column is the two joined, and would show decoders the reference.
        hidden = [*fields, Field(("text",))] if len(fields) == 2 else fields

        def convert(row: DataRow) -> Document | Pair:
            columns = without_fields(row, hidden)
            name = (document.text(row).strip() or None) if document else None
            if len(fields) == 2:
                return Pair(fields[0].text(row), fields[1].text(row), columns, name)
            return Document(fields[0].text(row), columns, name)

        return convert

    def _chat(self, row: DataRow) -> tuple[ChatColumns, Field | None] | None:
        """Return the columns of a chat, with that of its reference if it has one of its own."""
        if self.text:
            return None
        prompt = find_field(row, "prompt", self.prompt) if self.prompt else None
        prompt = prompt or usual_field(row, "prompt")
        chat = None if self.prompt else ChatColumns.find(row)
        if not (prompt or chat):
            return None
        reference = find_field(row, "reference", self.reference) if self.reference else None
        reference = reference or usual_field(row, "reference")
        if prompt and (reference or self.prompt):
            has_lists = any(holds_messages(x.value(row)) for x in (prompt, reference) if x)
            return (ChatColumns(prompt), reference) if has_lists else None
        if chat and chat.is_instruction:
            if not self.reference and (outputs := columns_with_names(row, ["output"])):
                if reference:
                    raise UserError(
                        f"{row.where}: the reference could be {reference} or {outputs[0]!r}. "
                        "Choose with reference-field."
                    )
                reference = Field((outputs[0],))
            return (chat, reference) if reference else None
        return (chat, reference) if chat and chat.field != prompt else None

    def _chat_converter(
        self, first: DataRow, chat: ChatColumns, reference: Field | None, document: Field | None
    ) -> Callable[[DataRow], Document | Pair]:
        is_conversation = bool(columns_with_names(chat.field.path, CONVERSATION_NAMES))
        # A column of replies beside whole conversations only ends those that lack their reply.
        may_hold_reply = reference is None or (is_conversation and not self.reference)
        if may_hold_reply:
            ending = f", or {reference} if the user spoke last," if reference else ""
            self._note(
                f"Read in the data: conversations from {chat.describe(first)}. The last assistant "
                f"turn{ending} is the reference, and all before it is the prompt."
            )
        else:
            read = f"the prompt from {chat.describe(first)}, the reference from {reference}"
            self._note(f"Read in the data: {read}.")
        hidden = [chat.field, *filter(None, [reference]), *_COPIES]

        def turns_of(row: DataRow) -> Messages:
            turns = chat.turns(row)
            if reference is None or (may_hold_reply and turns and turns[-1]["role"] != "user"):
                return turns
            reply = reply_turns(reference, row)
            if not any(turn["role"] == "assistant" for turn in reply):
                raise UnusableChat(row.where, "with no assistant turn")
            # Preference data repeats the prompt at the start of each reply's messages.
            return reply if reply[: len(turns)] == turns else turns + reply

        def convert(row: DataRow) -> Document | Pair:
            columns = without_fields(row, hidden)
            try:
                prompt, reply = prompt_and_reply(turns_of(row), row.where)
            except UnusableChat as error:
                return SkippedRow("", columns, reason="empty" if row.is_blank else error.reason)
            name = document.text(row) if document else normalize_text(chat.passage(row))
            return Pair(prompt, reply, columns, name.strip() or None)

        return convert

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _note_unread(self, row: DataRow, fields: list[Field]) -> None:
        """Say which columns look like a part of the prompt, and were left out of it."""
        found = columns_with_names(row, (*SYSTEMS, "history", *PASSAGES, *CONVERSATION_NAMES))
        if unread := [name for name in found if name not in (f.path[0] for f in fields)]:
            self._note(f"Not part of the prompt: {', '.join(map(repr, unread))}.")
        is_of_a_chat = columns_with_names(fields[0].path, ("instruction", *CONVERSATION_NAMES))
        if is_of_a_chat and (unread or len(fields[0].path) > 1):
            self._note("To read each chat whole, leave out prompt-field and reference-field.")

    def _fields(self, row: DataRow) -> list[Field]:
        if self.text:
            return [find_field(row, "text", self.text)]
        if self.prompt or self.reference:
            prompt = find_field(row, "prompt", self.prompt)
            return [prompt, find_field(row, "reference", self.reference)]
        if prompt_found := usual_field(row, "prompt"):
            if reference := usual_field(row, "reference"):
                return [prompt_found, reference]
            raise UserError(
                f"{row.where} has a prompt but no column for the reference. {columns_of(row)} "
                "Name it with reference-field, or read documents with text-field."
            )
        if text := usual_field(row, "text"):
            return [text]
        raise UserError(
            f"{row.where} has no column for the text. {columns_of(row)} Name one with text-field, "
            "or two with prompt-field and reference-field, as in files:path=FILE,text-field=NAME."
        )
