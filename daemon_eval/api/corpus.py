"""The corpus contract: where human text comes from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daemon_eval.api.component import Component


@dataclass(frozen=True)
class Document:
    """Running text, from which prompts and references are cut."""

    text: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    document: str | None = None  # texts that share this name are parts of one document


@dataclass(frozen=True)
class Pair:
    """A prompt with a human continuation or reply."""

    prompt: str
    reference: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    document: str | None = None  # by default, pairs with the same prompt are one document


class Corpus(Component, ABC):
    @abstractmethod
    def read(self) -> Iterable[Document | Pair]:
        """All documents, or all pairs."""

    def read_held_out(self) -> Iterable[Document | Pair] | None:
        """The corpus's own evaluation split, if it has one. `read` is then for fitting."""
        return None

    def notes(self) -> Sequence[str]:
        """Say how the text was read, such as from which columns. It is asked after reading."""
        return ()
