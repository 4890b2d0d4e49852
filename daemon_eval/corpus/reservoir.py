"""Half of a corpus: it knows all its documents, and holds as many as fit."""

import heapq
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.corpus.fingerprints import Fingerprints, fingerprint
from daemon_eval.util.digest import digest

FEW_DOCUMENTS = 8
HELD_CHARACTERS = 64_000_000
_ROW_OVERHEAD = 500  # what holding a row costs, in characters
_SHORTEST_COPY = 100  # characters


@dataclass
class Entry:
    """A document with its rows."""

    position: int
    key: bytes  # the fingerprint of its `identity`; for a block, that of the whole text
    block: str = ""  # its id, if it is a block of a longer text
    rows: list[Document | Pair] = field(default_factory=list)
    size: int = 0
    offered: int = 0  # rows, of which one in `stride` is held
    stride: int = 1

    @cached_property
    def id(self) -> str:
        return self.block or digest(*identity(self.rows[0]))


class DocumentReservoir:
    """Holds the documents whose turn comes first. The others leave only their fingerprints."""

    def __init__(self) -> None:
        self.count = 0
        self.documents = Fingerprints()
        self.blocks: set[str] = set()
        self.is_sampled = False
        self._copies = Fingerprints()  # of rows, where that is not their document's
        self._held: dict[bytes, Entry] = {}
        self._latest_first: list[tuple[int, bytes]] = []
        self._cutoff = 1 << 96
        self._size = 0

    @property
    def entries(self) -> list[Entry]:
        return [self._held[key] for _, key in sorted(self._latest_first, reverse=True)]

    def has_copy_of(self, entry: Entry) -> bool:
        """Of the document, or of one of its rows under any document's name."""
        keys = [entry.key, *(fingerprint(*texts_of(row)) for row in entry.rows if _is_long(row))]
        return any(key in self.documents or key in self._copies for key in set(keys))

    def open(self, key: bytes, position: int, block: str = "", whole: bytes = b"") -> None:
        self.count += 1
        self.documents.add(key)
        if block:
            self.blocks.add(block)
        if (turn := lot(b"[%d]" % position)) < self._cutoff:
            self._held[key] = Entry(position, whole or key, block)
            heapq.heappush(self._latest_first, (-turn, key))

    def add(self, key: bytes, row: Document | Pair, *, is_whole: bool) -> None:
        if not is_whole and _is_long(row):
            self._copies.add(fingerprint(*texts_of(row)))
        if entry := self._held.get(key):
            if entry.offered % entry.stride == 0:
                entry.rows.append(row)
                self._resize(entry, entry.size + _size(row))
            entry.offered += 1
            while self._size > HELD_CHARACTERS and self._make_room():
                self.is_sampled = True

    def _make_room(self) -> bool:
        """Drops a document or, once few are left, every second row of the largest."""
        if len(self._held) > FEW_DOCUMENTS:
            negated_turn, latest = heapq.heappop(self._latest_first)
            self._cutoff = -negated_turn
            self._size -= self._held.pop(latest).size
            return True
        largest = max(self._held.values(), key=lambda entry: (len(entry.rows) > 1, entry.size))
        if len(largest.rows) == 1:
            return False
        largest.rows, largest.stride = largest.rows[::2], 2 * largest.stride
        self._resize(largest, sum(map(_size, largest.rows)))
        return True

    def _resize(self, entry: Entry, size: int) -> None:
        self._size += size - entry.size
        entry.size = size


def lot(written: bytes) -> int:
    """`digest` as a number, of parts that are written as JSON already: it is drawn for each row."""
    return int.from_bytes(sha256(written).digest()[:12])


def identity(row: Document | Pair) -> tuple[str, ...]:
    """What the rows of one document share."""
    return texts_of(row)[:1] if row.document is None else ("named", str(row.document))


def texts_of(row: Document | Pair) -> tuple[str, ...]:
    return (row.prompt, row.reference) if isinstance(row, Pair) else (row.text,)


def copy_id(row: Document | Pair) -> str:
    """Knows a row under any document's name. Empty if it is short enough to recur by chance."""
    return digest(*texts_of(row)) if _is_long(row) else ""


def _is_long(row: Document | Pair) -> bool:
    return sum(map(len, texts_of(row))) >= _SHORTEST_COPY


def _size(row: Document | Pair) -> int:
    return _ROW_OVERHEAD + sum(map(len, texts_of(row))) + len(str(row.columns))
