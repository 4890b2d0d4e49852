"""How a document, or a copy of one of its rows, is recognised.

An id is a digest, which examples carry and saved fits record. A fingerprint is far cheaper to
compute and to hold, so every row gets one while the corpus is read.
"""

from collections import defaultdict
from dataclasses import dataclass

from xxhash import xxh3_128_digest

from daemon_eval.api.conversation import opening
from daemon_eval.api.corpus import Document, Pair
from daemon_eval.util.digest import digest

_SHORTEST_COPY = 100  # A row of fewer characters may recur by chance.


@dataclass(frozen=True, kw_only=True)
class TextBlock(Document):
    """A contiguous part of a long text, which stands in for a document."""

    id: str  # This is the whole text's digest, a hyphen, and the block's digest.
    whole_fingerprint: bytes


class FingerprintSet:
    """A set of fingerprints that takes a tenth of the memory of Python's own set."""

    def __init__(self) -> None:
        self._buckets: defaultdict[bytes, bytearray] = defaultdict(bytearray)

    def add(self, key: bytes) -> None:
        self._buckets[key[:2]] += key[2:]

    def __contains__(self, key: bytes) -> bool:
        return self._buckets.get(key[:2], b"").find(key[2:]) >= 0


def fingerprint(*parts: str) -> bytes:
    """Hash texts to ten bytes. Among 100 million, the chance of a collision is 4 in a billion."""
    return xxh3_128_digest("\0".join(parts).encode(errors="surrogatepass"), len(parts))[:10]


def identity(row: Document | Pair) -> tuple[str, ...]:
    """Return what all the rows of one document share: its name, its opening or its text."""
    if isinstance(row, TextBlock):
        return (row.id,)
    return (opening(texts_of(row)[0]),) if row.document is None else ("named", str(row.document))


def texts_of(row: Document | Pair) -> tuple[str, ...]:
    return (row.prompt, row.reference) if isinstance(row, Pair) else (row.text,)


def is_long(row: Document | Pair) -> bool:
    """Tell whether another row with the same text must be a copy of this one."""
    return sum(map(len, texts_of(row))) >= _SHORTEST_COPY


def row_id(row: Document | Pair) -> str:
    """Return an id that is the same under any document's name, or "" for a short row."""
    return digest(*texts_of(row)) if is_long(row) else ""


def whole_id(document_id: str) -> str:
    """Return the id of the text that a block was cut from. Any other id is returned as it is."""
    return document_id.partition("-")[0]
