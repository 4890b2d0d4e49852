"""The `hub` corpus, which reads datasets from the Hugging Face hub."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from daemon_eval import Corpus, Document, Pair, Register, UserError, hookimpl
from daemon_eval.corpus import DataRow, Layout

_REMEDY = "Check its name, config and split, or download its files and pass them with --data PATH."


@dataclass
class Hub(Corpus):
    """Any dataset that `datasets` can load, by hub id or folder.

    Attributes:
        name: The dataset's hub id, or its folder.
        config: The dataset's configuration, if it has several.
        split: The split to read.
        eval_split: The split to evaluate on. By default, half of `split` is used.
        text_field: The column that holds a document, if it has no usual name.
        prompt_field: The column that holds a pair's prompt, if it has no usual name.
        reference_field: The column that holds a pair's reference, if it has no usual name.
        document_field: The column that names a row's source. Rows of one source are one document.
    """

    name: str
    config: str | None = None
    split: str = "train"
    eval_split: str | None = None
    text_field: str | None = None
    prompt_field: str | None = None
    reference_field: str | None = None
    document_field: str | None = None

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.text_field, self.prompt_field, self.reference_field, self.document_field)

    def reading_notes(self) -> list[str]:
        return self._layout.notes

    def read(self) -> Iterator[Document | Pair]:
        return self._read(self.split)

    def read_held_out(self) -> Iterator[Document | Pair] | None:
        return None if self.eval_split is None else self._read(self.eval_split)

    def _read(self, split: str) -> Iterator[Document | Pair]:
        return self._layout.read(hub_rows(self.name, self.config, split, _REMEDY))


def hub_rows(name: str, config: str | None, split: str, remedy: str) -> Iterator[DataRow]:
    """Yield a split's rows, or raise an error that suggests `remedy` if it cannot be loaded."""
    from unittest.mock import patch

    import datasets

    try:
        # Both are read from the environment at import, which may have happened already.
        with (
            patch("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False),
            patch("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True),
        ):
            dataset = datasets.load_dataset(name, config, split=split)
    except Exception as error:  # Its errors, and its HTTP client's, have no common base.
        reason = " ".join(str(error).split())[:400]
        raise UserError(f"Cannot load the dataset {name!r}. {remedy} ({reason})") from error
    # The rows are read as Arrow, so that images and sound are not decoded.
    batches = dataset.with_format("arrow").iter(batch_size=256)
    for number, cells in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
        yield DataRow(cells, f"{name}, {split} row {number}")


@hookimpl
def register_corpora(register: Register) -> None:
    register("hub", Hub)
