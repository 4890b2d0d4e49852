"""Turning rows into documents, or into prompt and reference pairs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.corpus.fields import (
    DataRow,
    Field,
    columns_of,
    find_field,
    usual_field,
    without_fields,
)
from daemon_eval.util.errors import UserError


@dataclass(frozen=True)
class Layout:
    """The fields of a row that hold its text. One that is None is found by its usual names.

    A field is a column's name, or a dotted path such as `messages.1.content`.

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
        fields = self._fields(first)
        document = find_field(first, "document", self.document) if self.document else None
        roles = ("prompt", "reference") if len(fields) == 2 else ("text",)
        read = ", ".join(f"the {role} from {own}" for role, own in zip(roles, fields, strict=True))
        if (note := f"Read in the data: {read}.") not in self.notes:
            self.notes.append(note)
        # Beside a pair, a `text` column is the two joined, and would show decoders the reference.
        hidden = [*fields, Field(("text",))] if len(fields) == 2 else fields

        def convert(row: DataRow) -> Document | Pair:
            columns = without_fields(row, hidden)
            name = (document.text(row).strip() or None) if document else None
            if len(fields) == 2:
                return Pair(fields[0].text(row), fields[1].text(row), columns, name)
            return Document(fields[0].text(row), columns, name)

        return convert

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
