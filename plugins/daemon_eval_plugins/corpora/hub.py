"""Datasets on the Hugging Face hub."""

from collections.abc import Iterator
from dataclasses import dataclass

from daemon_eval import Corpus, Document, Pair, Register, hookimpl


@dataclass
class Hub(Corpus):
    """Any dataset that `datasets` can load."""

    name: str
    config: str | None = None
    split: str = "train"

    def read(self) -> Iterator[Document | Pair]:
        for row in load_split(self.name, self.config, self.split):
            yield Document(row.pop("text"), row)


def load_split(name, config, split):
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    return datasets.load_dataset(name, config, split=split)


@hookimpl
def register_corpora(register: Register) -> None:
    register("hub", Hub)
