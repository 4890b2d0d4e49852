"""The `files` corpus, which reads local files and folders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from daemon_eval import Context, Corpus, Document, Pair, Register, UserError, hash_file, hookimpl
from daemon_eval.corpus import ROW_FORMATS, Layout, format_of, open_text, read_rows

# A workbook in a folder is more often notes on the corpus than a part of it.
_FORMATS = ("txt", *(kind for kind in ROW_FORMATS if kind != "xlsx"))
_PART_CHARACTERS = 1_000_000
_PARTS_IN_ONE_DOCUMENT = 16


@dataclass
class Files(Corpus):
    """A txt, jsonl, json, csv, tsv, parquet or xlsx file, or a folder of files.

    Attributes:
        path: The file or the folder. A folder is read with its subfolders, in order of name.
        text_field: The column that holds a document, if it has no usual name.
        prompt_field: The column that holds a pair's prompt, if it has no usual name.
        reference_field: The column that holds a pair's reference, if it has no usual name.
        document_field: The column that names a row's source. Rows of one source are one document.
        encoding: The encoding of the files.
        quoted: False for a table in which quotation marks are plain text.
    """

    path: str
    text_field: str | None = None
    prompt_field: str | None = None
    reference_field: str | None = None
    document_field: str | None = None
    encoding: str = "utf-8"
    quoted: bool = True

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.text_field, self.prompt_field, self.reference_field, self.document_field)

    def reading_notes(self) -> list[str]:
        return self._layout.notes

    def read(self) -> Iterator[Document | Pair]:
        layout = self._layout
        for path in self._paths():
            if format_of(path) != "txt":
                rows = read_rows(path, self.encoding, names=layout.names, quoted=self.quoted)
                yield from layout.read(rows)
            elif layout.names:
                raise UserError(
                    f"{path} is running text, so it has no field {layout.names[0]!r}. "
                    "Leave out the file or the option."
                )
            else:
                yield from map(Document, self._texts(path))

    def depends_on(self, context: Context) -> Mapping[str, object]:
        paths = self._paths()
        # A pipe can be read only once, and `read` names a file that is missing.
        return {str(p): hash_file(p) for p in paths} if all(map(Path.is_file, paths)) else {}

    def _paths(self) -> list[Path]:
        root = Path(self.path).expanduser()
        if not root.is_dir():
            return [root]
        found = [
            path
            for path in root.rglob("*")
            if format_of(path) in _FORMATS
            and not path.is_dir()
            and not any(part.startswith(".") for part in path.relative_to(root).parts)
        ]
        if not found:
            raise UserError(
                f"The folder {root} holds no file that ends in {', '.join(_FORMATS)}. "
                "Check the path, or rename the files."
            )
        return sorted(found, key=lambda path: path.parts)

    def _texts(self, path: Path) -> Iterator[str]:
        """Yield the whole file, or its parts if it is too long to hold as one document."""
        with open_text(path, self.encoding) as file:
            parts = iter(lambda: file.read(_PART_CHARACTERS) + file.readline(_PART_CHARACTERS), "")
            head = list(islice(parts, _PARTS_IN_ONE_DOCUMENT + 1))
            yield from chain(head, parts) if len(head) > _PARTS_IN_ONE_DOCUMENT else ["".join(head)]


@hookimpl
def register_corpora(register: Register) -> None:
    register("files", Files)
