"""One pass over a corpus: rows gathered into documents, and documents dealt to two halves.

Only a document's position decides its half and its turn, so that editing the documents of one
half changes nothing in the other.
"""

import heapq
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from daemon_eval.corpus.source import Document, Pair
from daemon_eval.corpus.windows import divide
from daemon_eval.digest import digest
from daemon_eval.errors import UserError, excerpt

FEW_DOCUMENTS = 8
HELD_CHARACTERS = 64_000_000  # for each half
_ROW_OVERHEAD = 500  # what holding a row costs, in characters
_SHORTEST_COPY = 100  # characters
_BLOCKS = 64
_BLOCK_CHARACTERS_PER_TOKEN = 16  # a block holds about three windows or more


@dataclass(slots=True)
class Entry:
    """A document with all its rows."""

    id: str
    position: int
    rows: list[Document | Pair] = field(default_factory=list)
    size: int = 0


class Half:
    """Knows all its documents, and holds as many of those whose turn comes first as fit."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}
        self.copies: set[str] = set()  # each row's `copy_id`, where that is not its document's id
        self._held: dict[str, Entry] = {}
        self._latest_first: list[tuple[int, str]] = []
        self._cutoff = float("inf")
        self._size = 0

    @property
    def entries(self) -> list[Entry]:
        return [self._held[name] for _, name in sorted(self._latest_first, reverse=True)]

    @property
    def is_sampled(self) -> bool:
        return len(self._held) < len(self.positions)

    def open(self, name: str, position: int) -> None:
        self.positions[name] = position
        if (turn := int(digest(position), 16)) < self._cutoff:
            self._held[name] = Entry(name, position)
            heapq.heappush(self._latest_first, (-turn, name))

    def add(self, name: str, row: Document | Pair) -> None:
        if (copy := copy_id(row)) and copy != name:
            self.copies.add(copy)
        if entry := self._held.get(name):
            size = _ROW_OVERHEAD + sum(map(len, _texts(row))) + len(str(row.columns))
            entry.rows.append(row)
            entry.size += size
            self._size += size
        while self._size > HELD_CHARACTERS and len(self._held) > FEW_DOCUMENTS:
            negated_turn, latest = heapq.heappop(self._latest_first)
            self._cutoff = -negated_turn
            self._size -= self._held.pop(latest).size


class Shelf:
    def __init__(self, rows: Iterable[Document | Pair], window_tokens: int, *, halve: bool) -> None:
        """Without `halve`, every document is in the first half."""
        self.halves = (Half(), Half())
        self.skipped: Counter[str] = Counter()
        self.pairs = False
        self.in_blocks = False
        position = 0
        for name, row in self._named(self._tidied(rows), window_tokens):
            stands_alone = isinstance(row, Document) and row.document is None
            half = None if stands_alone else self._half_with(name)
            if half is None:
                half = self.halves[_coin(position) if halve else 0]
                position += 1  # a duplicate keeps its place, or it would move all that follow
                if name in half.positions:
                    self.skipped["duplicate"] += 1
                    continue
                half.open(name, position - 1)
            half.add(name, row)

    def __contains__(self, name: str) -> bool:
        return self._half_with(name) is not None

    def _half_with(self, name: str) -> Half | None:
        return next((half for half in self.halves if name in half.positions), None)

    def _tidied(self, rows: Iterable[Document | Pair]) -> Iterator[Document | Pair]:
        kinds = set()
        for row in rows:
            if isinstance(row, Pair):
                row = replace(row, prompt=_tidy(row.prompt), reference=_tidy(row.reference))
            else:
                row = replace(row, text=_tidy(row.text).strip())
            if not _texts(row)[0].strip():
                self.skipped["empty"] += 1
                continue
            self.pairs = isinstance(row, Pair)
            kinds.add(self.pairs)
            if len(kinds) > 1:
                raise UserError(
                    "The corpus mixes documents with prompt and reference pairs, at "
                    f"{excerpt(_texts(row)[0])}. Give it one kind only."
                )
            yield row

    def _named(
        self, rows: Iterator[Document | Pair], window_tokens: int
    ) -> Iterator[tuple[str, Document | Pair]]:
        """Each row with its document's id. Very few texts are divided into blocks."""
        head = list(islice(rows, FEW_DOCUMENTS))
        texts = [row for row in head if isinstance(row, Document) and row.document is None]
        if len(head) == FEW_DOCUMENTS or len(texts) < len(head):
            yield from ((_document_id(row), row) for row in chain(head, rows))
            return
        distinct = {_document_id(row): row for row in texts}
        self.skipped["duplicate"] += len(texts) - len(distinct)
        for name, row in distinct.items():
            room = len(row.text) // (_BLOCK_CHARACTERS_PER_TOKEN * window_tokens)
            if room < 2:
                yield name, row
                continue
            self.in_blocks = True
            for block in divide(row.text, min(room, _BLOCKS // len(distinct))):
                yield f"{name}-{digest(block)}", replace(row, text=block)


def whole_id(document: str) -> str:
    """The id of the text that a block was cut from. Any other id is its own."""
    return document.partition("-")[0]


def copy_id(row: Document | Pair) -> str:
    """Knows a row under any document's name. Empty if it is short enough to recur by chance."""
    return digest(*_texts(row)) if sum(map(len, _texts(row))) >= _SHORTEST_COPY else ""


def _document_id(row: Document | Pair) -> str:
    return digest(_texts(row)[0]) if row.document is None else digest("named", row.document)


def _texts(row: Document | Pair) -> tuple[str, ...]:
    return (row.prompt, row.reference) if isinstance(row, Pair) else (row.text,)


def _coin(position: int) -> int:
    """Of each two neighbours, one goes to each half."""
    return (position + int(digest("half", position // 2), 16)) % 2


def _tidy(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(
            f"The text {excerpt(text)} holds half a character, {text[error.start]!r}, as when an "
            "emoji is cut in two. Mend or remove that row."
        ) from error
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
