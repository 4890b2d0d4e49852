"""One pass over a corpus: rows gathered into documents, and documents dealt to two halves."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from daemon_eval.corpus.source import Document, Pair
from daemon_eval.corpus.windows import divide
from daemon_eval.digest import digest
from daemon_eval.errors import UserError

FEW_DOCUMENTS = 8
_BLOCKS = 64
_BLOCK_CHARACTERS_PER_TOKEN = 16  # a block holds three windows or more


@dataclass
class Entry:
    """A document with all its rows."""

    id: str
    position: int
    rows: list[Document | Pair] = field(default_factory=list)


@dataclass
class Shelf:
    halves: tuple[list[Entry], list[Entry]]
    pairs: bool
    in_blocks: bool
    skipped: Counter[str]


def shelve(rows: Iterable[Document | Pair], window_tokens: int, *, halve: bool) -> Shelf:
    """Without `halve`, all is in the first half. Only positions decide half and order."""
    skipped: Counter[str] = Counter()
    tidied = _tidied(rows, skipped)
    head = list(islice(tidied, FEW_DOCUMENTS))
    pairs = bool(head) and isinstance(head[0], Pair)
    named = ((_document_id(row), row) for row in chain(head, tidied))
    in_blocks = False
    if len(head) < FEW_DOCUMENTS and not pairs and all(r.document is None for r in head):
        distinct = dict(named)
        skipped["duplicate"] += len(head) - len(distinct)
        blocks = [
            block
            for name, row in distinct.items()
            if isinstance(row, Document)
            for block in _blocks(name, row, _BLOCKS // len(distinct), window_tokens)
        ]
        in_blocks = len(blocks) > len(distinct)
        named = (block for block in blocks)

    entries: list[Entry] = []
    by_id: dict[str, Entry] = {}
    for name, row in named:
        if isinstance(row, Document) and row.document is None:
            entries.append(Entry(name, len(entries), [row]))
            continue
        if name not in by_id:
            entries.append(by_id.setdefault(name, Entry(name, len(entries))))
        by_id[name].rows.append(row)
    halves: tuple[list[Entry], list[Entry]] = ([], [])
    seen: set[str] = set()
    for half in (0, 1):
        for entry in entries:
            if (halve and _half(entry.position)) != half:
                continue
            if entry.id in seen:
                skipped["duplicate"] += 1
            else:
                seen.add(entry.id)
                halves[half].append(entry)
        halves[half].sort(key=lambda entry: digest(entry.position))
    return Shelf(halves, pairs, in_blocks, skipped)


def _half(position: int) -> int:
    """Of each two neighbours, a fixed coin sends one to each half."""
    return (position + int(digest("half", position // 2), 16)) % 2


def _tidied(rows: Iterable[Document | Pair], skipped: Counter[str]) -> Iterator[Document | Pair]:
    kinds = set()
    for row in rows:
        if isinstance(row, Pair):
            row = replace(row, prompt=_lf(row.prompt), reference=_lf(row.reference))
        else:
            row = replace(row, text=_lf(row.text).strip())
        if not (row.prompt.strip() if isinstance(row, Pair) else row.text):
            skipped["empty"] += 1
            continue
        kinds.add(isinstance(row, Pair))
        if len(kinds) > 1:
            raise UserError("The corpus mixes documents with prompt and reference pairs.")
        yield row


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _document_id(row: Document | Pair) -> str:
    if row.document is not None:
        return digest("named", row.document)
    return digest(row.prompt if isinstance(row, Pair) else row.text)


def _blocks(name: str, row: Document, most: int, tokens: int) -> list[tuple[str, Document]]:
    count = min(most, len(row.text) // (_BLOCK_CHARACTERS_PER_TOKEN * tokens))
    if count < 2:
        return [(name, row)]
    texts = divide(row.text, count)
    return [(f"{name}-{digest(text)}", replace(row, text=text)) for text in texts]
