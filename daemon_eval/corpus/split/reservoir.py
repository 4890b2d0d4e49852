"""A sample of a corpus's documents, of bounded size, that still recognises all the others."""

import heapq
from dataclasses import dataclass, field
from functools import cached_property

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.corpus.split.identity import (
    FingerprintSet,
    TextBlock,
    fingerprint,
    identity,
    is_long,
    texts_of,
)
from daemon_eval.util.digest import digest

FEW_DOCUMENTS = 8
HELD_CHARACTERS = 64_000_000
_ROW_OVERHEAD = 500  # Holding a row takes as much memory as this many characters.


@dataclass(eq=False)
class HeldDocument:
    """A document's position in the corpus, and one in every `stride` of its rows."""

    position: int
    key: bytes  # This is the fingerprint of its `identity` or, for a block, of the whole text.
    rows: list[Document | Pair] = field(default_factory=list)
    size: int = 0
    rows_seen: int = 0
    stride: int = 1

    @cached_property
    def id(self) -> str:
        first = self.rows[0]
        return first.id if isinstance(first, TextBlock) else digest(*identity(first))


class DocumentReservoir:
    """Holds the documents of the lowest ranks that fit in memory, and fingerprints of all."""

    def __init__(self) -> None:
        self.keys = FingerprintSet()
        self.block_ids: set[str] = set()
        self.has_pairs = self.is_sampled = False
        self._row_keys = FingerprintSet()
        self._held: dict[bytes, HeldDocument] = {}
        self._highest_first: list[tuple[int, bytes]] = []
        self._cutoff = 1 << 96
        self._size = 0

    def documents(self) -> list[HeldDocument]:
        """Return the documents that are held, in order of rank."""
        return [self._held[key] for _, key in sorted(self._highest_first, reverse=True)]

    def has_copy_of(self, document: HeldDocument) -> bool:
        """Tell whether the document was seen, or one of its rows under any document's name."""
        copies = (fingerprint(*texts_of(row)) for row in document.rows if is_long(row))
        return any(key in self.keys or key in self._row_keys for key in {document.key, *copies})

    def add_document(self, key: bytes, first: Document | Pair, position: int, rank: int) -> None:
        self.keys.add(key)
        self.has_pairs, whole_key = isinstance(first, Pair), key
        if isinstance(first, TextBlock):
            self.block_ids.add(first.id)
            whole_key = first.whole_fingerprint
        if rank < self._cutoff:
            self._held[key] = HeldDocument(position, whole_key)
            heapq.heappush(self._highest_first, (-rank, key))

    def add_row(self, key: bytes, row: Document | Pair) -> None:
        # The key of an unnamed `Document` already is the fingerprint of its text.
        if (type(row) is not Document or row.document is not None) and is_long(row):
            self._row_keys.add(fingerprint(*texts_of(row)))
        if document := self._held.get(key):
            if document.rows_seen % document.stride == 0:
                document.rows.append(row)
                self._resize(document, document.size + _size(row))
            document.rows_seen += 1
            while self._size > HELD_CHARACTERS and self._make_room():
                self.is_sampled = True

    def _make_room(self) -> bool:
        """Drop the last document or, once few are left, every second row of the largest."""
        if len(self._held) > FEW_DOCUMENTS:
            negated_rank, key = heapq.heappop(self._highest_first)
            self._cutoff = -negated_rank
            self._size -= self._held.pop(key).size
            return True
        largest = max(self._held.values(), key=lambda held: (len(held.rows) > 1, held.size))
        if len(largest.rows) == 1:
            return False
        largest.rows, largest.stride = largest.rows[::2], 2 * largest.stride
        self._resize(largest, sum(map(_size, largest.rows)))
        return True

    def _resize(self, document: HeldDocument, size: int) -> None:
        self._size += size - document.size
        document.size = size


def _size(row: Document | Pair) -> int:
    return _ROW_OVERHEAD + sum(map(len, texts_of(row))) + len(str(row.columns))
