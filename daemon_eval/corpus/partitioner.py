"""One pass over a corpus: rows gathered into documents, and documents dealt to two halves.

Only a document's position decides its half and its turn, so that editing the documents of one
half changes nothing in the other.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.api.reasoning import answer_of
from daemon_eval.corpus.fingerprints import fingerprint
from daemon_eval.corpus.reservoir import FEW_DOCUMENTS, DocumentReservoir, identity, lot, texts_of
from daemon_eval.corpus.tidy import has_half_character, tidy
from daemon_eval.corpus.windows import divide
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError, excerpt

_BLOCKS = 64
_BLOCK_CHARACTERS_PER_TOKEN = 16  # a block holds about three windows or more


class CorpusPartitioner:
    def __init__(self, rows: Iterable[Document | Pair], window_tokens: int, *, halve: bool) -> None:
        """Without `halve`, every document is in the first half."""
        self.halves = (DocumentReservoir(), DocumentReservoir())
        self.skipped: Counter[str] = Counter()
        self.pairs = False
        self._halve, self._position = halve, 0
        rows = self._tidied(rows)
        head = list(islice(rows, FEW_DOCUMENTS))
        texts = [row for row in head if isinstance(row, Document) and row.document is None]
        if len(texts) == len(head) < FEW_DOCUMENTS:
            self._deal_in_blocks(texts, window_tokens)
        else:
            for row in chain(head, rows):
                self._deal(row, fingerprint(*identity(row)))

    @property
    def in_blocks(self) -> bool:
        return any(half.blocks for half in self.halves)

    def _deal(self, row: Document | Pair, key: bytes, block: str = "", whole: bytes = b"") -> None:
        stands_alone = not self.pairs and row.document is None
        for half in () if stands_alone else self.halves:
            if key in half.documents:
                break
        else:
            position = self._position
            self._position += 1  # a duplicate keeps its place, or it would move all that follow
            half = self.halves[_coin(position) if self._halve else 0]
            if stands_alone and key in half.documents:
                self.skipped["duplicate"] += 1
                return
            half.open(key, position, block, whole)
        half.add(key, row, is_whole=stands_alone and not block)

    def _deal_in_blocks(self, texts: Sequence[Document], window_tokens: int) -> None:
        distinct = {row.text: row for row in texts}
        self.skipped["duplicate"] += len(texts) - len(distinct)
        for text, row in distinct.items():
            room, whole = len(text) // (_BLOCK_CHARACTERS_PER_TOKEN * window_tokens), digest(text)
            key = fingerprint(text)
            if room < 2:
                self._deal(row, key)
                continue
            for block in divide(text, min(room, _BLOCKS // len(distinct))):
                name = f"{whole}-{digest(block)}"
                self._deal(replace(row, text=block), fingerprint(name), name, key)

    def _tidied(self, rows: Iterable[Document | Pair]) -> Iterator[Document | Pair]:
        is_first = True
        for row in rows:
            if any(map(has_half_character, texts_of(row))):
                self.skipped["with half a character"] += 1
                continue
            if isinstance(row, Pair):
                first, reference = tidy(row.prompt), answer_of(tidy(row.reference)) or ""
                if (first, reference) != (row.prompt, row.reference):
                    row = replace(row, prompt=first, reference=reference)
            elif (first := tidy(row.text).strip()) != row.text:
                row = Document(first, row.columns, row.document)
            if not first or first.isspace():
                self.skipped["empty"] += 1
                continue
            if is_first:
                self.pairs, is_first = isinstance(row, Pair), False
            elif self.pairs != isinstance(row, Pair):
                raise UserError(
                    "The corpus mixes documents with prompt and reference pairs, at "
                    f"{excerpt(first)}. Give it one kind only."
                )
            yield row


def whole_id(document: str) -> str:
    """The id of the text that a block was cut from. Any other id is its own."""
    return document.partition("-")[0]


def _coin(position: int) -> int:
    """Of each two neighbours, one goes to each half."""
    return (position + lot(b'["half", %d]' % (position // 2))) % 2
