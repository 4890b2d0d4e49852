"""One pass over a corpus, which gathers its rows into documents and deals those into reservoirs.

Only a document's position decides its half and its rank, so that editing the documents of one
half changes nothing in the other.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import chain, count, islice

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.api.reasoning import answer_of
from daemon_eval.corpus.layout import SkippedRow
from daemon_eval.corpus.normalize import has_lone_surrogate, normalize_text
from daemon_eval.corpus.split.identity import TextBlock, fingerprint, identity, texts_of
from daemon_eval.corpus.split.reservoir import FEW_DOCUMENTS, DocumentReservoir
from daemon_eval.corpus.split.windows import divide
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError, excerpt

_MOST_BLOCKS = 64
_BLOCK_CHARACTERS_PER_TOKEN = 16  # A block then holds about three windows or more.


def partition(
    rows: Iterable[Document | Pair], window_tokens: int, skipped: Counter[str], *, halve: bool
) -> list[DocumentReservoir]:
    """Deal the rows into two reservoirs, or into one, and count in `skipped` those left out."""
    reservoirs = [DocumentReservoir() for _ in range(2 if halve else 1)]
    positions = count()
    for row in _with_blocks(_normalized(rows, skipped), window_tokens, skipped):
        key = fingerprint(*identity(row))
        is_whole_document = row.document is None and isinstance(row, Document)
        for reservoir in () if is_whole_document else reservoirs:
            if key in reservoir.keys:
                break
        else:
            # A duplicate uses up its position, or it would move every document that follows.
            position = next(positions)
            reservoir = reservoirs[_half_of(position) if halve else 0]
            if is_whole_document and key in reservoir.keys:
                skipped["duplicate"] += 1
                continue
            reservoir.add_document(key, row, position, rank=_digest_as_number(b"[%d]" % position))
        reservoir.add_row(key, row)
    return reservoirs


def _normalized(
    rows: Iterable[Document | Pair], skipped: Counter[str]
) -> Iterator[Document | Pair]:
    has_pairs = None
    for row in rows:
        if isinstance(row, SkippedRow):
            skipped[row.reason] += 1
            continue
        if any(map(has_lone_surrogate, texts_of(row))):
            skipped["with half a character"] += 1
            continue
        if isinstance(row, Pair):
            text = normalize_text(row.prompt)
            reference = answer_of(normalize_text(row.reference)) or ""
            if (text, reference) != (row.prompt, row.reference):
                row = replace(row, prompt=text, reference=reference)
        elif (text := normalize_text(row.text).strip()) != row.text:
            row = Document(text, row.columns, row.document)
        if not text or text.isspace():
            skipped["empty"] += 1
            continue
        if has_pairs is None:
            has_pairs = isinstance(row, Pair)
        elif has_pairs != isinstance(row, Pair):
            raise UserError(
                "The corpus mixes documents with prompt and reference pairs, at "
                f"{excerpt(text)}. Give it one kind only."
            )
        yield row


def _with_blocks(
    rows: Iterator[Document | Pair], window_tokens: int, skipped: Counter[str]
) -> Iterable[Document | Pair]:
    """Divide a corpus of a few unnamed texts into blocks, and return any other as it is."""
    head = list(islice(rows, FEW_DOCUMENTS))
    texts = [row for row in head if isinstance(row, Document) and row.document is None]
    if not len(texts) == len(head) < FEW_DOCUMENTS:
        return chain(head, rows)
    distinct = {row.text: row for row in texts}
    skipped["duplicate"] += len(texts) - len(distinct)
    divided: list[Document] = []
    for text, row in distinct.items():
        room = len(text) // (_BLOCK_CHARACTERS_PER_TOKEN * window_tokens)
        if room < 2:
            divided.append(row)
            continue
        whole, key = digest(text), fingerprint(text)
        divided += (
            TextBlock(part, row.columns, id=f"{whole}-{digest(part)}", whole_fingerprint=key)
            for part in divide(text, min(room, _MOST_BLOCKS // len(distinct)))
        )
    return divided


def _half_of(position: int) -> int:
    """Send one of each two neighbouring documents to each half, as a hash decides."""
    return (position + _digest_as_number(b'["half", %d]' % (position // 2))) % 2


def _digest_as_number(as_json: bytes) -> int:
    """Do what `digest` does without the time of `json.dumps`, which every row would pay."""
    return int.from_bytes(sha256(as_json).digest()[:12])
