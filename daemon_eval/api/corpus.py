"""The corpus contract: where human text comes from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daemon_eval.api.component import Component


@dataclass(frozen=True)
class Document:
    """Running text, from which prompts and their references are cut.

    Attributes:
        text: The text.
        columns: Other data about it, which metrics get as `Text.columns`.
        document: A name shared by texts that are parts of one document. Fitting and evaluation
            never share a document. By default each text is one.
    """

    text: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    document: str | None = None


@dataclass(frozen=True)
class Pair:
    """A prompt with a human continuation or reply.

    Attributes:
        prompt: The text that the model is given, or a `Conversation` that ends with a user's turn.
        reference: What a person wrote after it.
        columns: Other data about the pair, which metrics get as `Text.columns`.
        document: A name shared by pairs that come from one source. Fitting and evaluation never
            share a document. By default, pairs that open with the same user's turn are one.
    """

    prompt: str
    reference: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    document: str | None = None


class Corpus(Component, ABC):
    """A source of human text, which `--data` selects. A subclass must define `read`.

    If `depends_on` returns anything, a run's folder keeps the split, and the corpus is not read
    again until that changes.
    """

    @abstractmethod
    def read(self) -> Iterable[Document | Pair]:
        """Yield the text, either all as `Document` objects or all as `Pair` objects."""

    def read_held_out(self) -> Iterable[Document | Pair] | None:
        """Return the corpus's own evaluation split, or None to have `read`'s text split in two.

        If there is such a split, all that `read` yields is for fitting.
        """
        return None

    def download(self) -> None:
        """Fetch what `read` would need with no network, unless reading does. `prepare` calls it."""

    def reading_notes(self) -> Sequence[str]:
        """Return notes for under the table, such as the columns used. It is called after `read`."""
        return ()
