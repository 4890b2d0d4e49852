"""The `hub` corpus, which reads datasets from the Hugging Face hub."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

from daemon_eval import Context, Corpus, Document, Pair, Register, UserError, hookimpl
from daemon_eval.corpus import DataRow, Layout

_REMEDY = "Check its name, config and split, or download its files and pass them with --data PATH."


@dataclass
class Hub(Corpus):
    """Any dataset that `datasets` can load, by hub id or folder. It is read as a stream.

    Attributes:
        name: The dataset's hub id, or its folder.
        config: The dataset's configuration, if it has several.
        split: The split to read.
        eval_split: The split to evaluate on. By default, half of `split` is used.
        text_field: The column that holds a document, if it has no usual name.
        prompt_field: The column that holds a pair's prompt, if it has no usual name.
        reference_field: The column that holds a pair's reference, if it has no usual name.
        document_field: The column that names a row's source. Rows of one source are one document.
        revision: The branch, tag or commit to read. By default it is the latest.
        rows: The number of rows to read from the start of each split. By default all are read.
    """

    name: str
    config: str | None = None
    split: str = "train"
    eval_split: str | None = None
    text_field: str | None = None
    prompt_field: str | None = None
    reference_field: str | None = None
    document_field: str | None = None
    revision: str | None = None
    rows: int | None = None

    def __post_init__(self) -> None:
        if self.rows is not None and self.rows < 1:
            raise UserError(f"hub: rows={self.rows} would read nothing. Give a number from 1.")

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.text_field, self.prompt_field, self.reference_field, self.document_field)

    def reading_notes(self) -> list[str]:
        return self._layout.notes

    def read(self) -> Iterator[Document | Pair]:
        return self._read(self.split)

    def read_held_out(self) -> Iterator[Document | Pair] | None:
        return None if self.eval_split is None else self._read(self.eval_split)

    def download(self) -> None:
        with _loading(self.name, _REMEDY) as datasets:
            datasets.load_dataset(self.name, self.config, revision=self.revision)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        # Only a commit's rows can never change.
        is_commit = re.fullmatch("[0-9a-f]{40}", self.revision or "")
        return {"revision": self.revision} if is_commit and not Path(self.name).exists() else {}

    def _read(self, split: str) -> Iterator[Document | Pair]:
        # A stream cannot be a slice or a sum of splits, such as train[:10%].
        streaming = not re.search(r"[\[+]", split)
        options = {"revision": self.revision, "streaming": streaming}
        rows = hub_rows(self.name, self.config, split, _REMEDY, **options)
        return self._layout.read(islice(rows, self.rows))


def hub_rows(
    name: str, config: str | None, split: str, remedy: str, **options: Any
) -> Iterator[DataRow]:
    """Yield a split's rows, or raise an error that suggests `remedy`.

    The options go to `datasets.load_dataset`.
    """
    with _loading(name, remedy) as datasets:
        dataset = datasets.load_dataset(name, config, split=split, **options)
        # The rows are read as Arrow, so that images and sound are not decoded.
        batches = dataset.with_format("arrow").iter(batch_size=256)
    places = (f"{name}, {split} row {number}" for number in count(1))
    while True:
        with _loading(name, remedy):
            if (batch := next(batches, None)) is None:
                return
        for cells, where in zip(batch.to_pylist(), places, strict=False):
            yield DataRow({f.name: _decoded(cells[f.name], f.type) for f in batch.schema}, where)


def _decoded(value: Any, kind: Any) -> Any:
    """Read the JSON in which `datasets` keeps values of mixed types, such as most messages."""
    if isinstance(value, dict):
        return {part.name: _decoded(value[part.name], part.type) for part in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_decoded(item, kind.value_type) for item in value]
    if isinstance(value, str) and getattr(kind, "extension_name", "") == "arrow.json":
        with suppress(ValueError):
            return json.loads(value)
    return value


@contextmanager
def _loading(name: str, remedy: str) -> Iterator[Any]:
    """Yield the module `datasets` with its telemetry off, and explain any error."""
    from unittest.mock import patch

    import datasets

    try:
        # Both are read from the environment at import, which may have happened already.
        with (
            patch("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False),
            patch("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True),
        ):
            yield datasets
    except Exception as error:  # Its errors, and its HTTP client's, have no common base.
        reason = " ".join(str(error).split())[:400]
        raise UserError(f"Cannot load the dataset {name!r}. {remedy} ({reason})") from error


@hookimpl
def register_corpora(register: Register) -> None:
    register("hub", Hub)
