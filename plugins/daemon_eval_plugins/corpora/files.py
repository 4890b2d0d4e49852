"""Local files and folders."""

from collections.abc import Iterator
from dataclasses import dataclass

from daemon_eval import Corpus, Document, Pair, Register, hookimpl
from daemon_eval.corpus.rows import read_rows


@dataclass
class Files(Corpus):
    """A txt, jsonl, json, csv, tsv or parquet file, or a folder of them."""

    path: str
    text_field: str | None = None

    def read(self) -> Iterator[Document | Pair]:
        for row in read_rows(self.path):
            yield Document(row.pop(self.text_field or "text"), row)


@hookimpl
def register_corpora(register: Register) -> None:
    register("files", Files)
