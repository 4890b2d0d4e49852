"""One side of the split, and what it may borrow when its half is too small."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from daemon_eval.api.example import Example
from daemon_eval.corpus.draw import draw
from daemon_eval.corpus.reservoir import Entry
from daemon_eval.corpus.windows import Cutter

DEFAULT_SIZE = 128
FEWEST_EXAMPLES = 8
FEWEST_DOCUMENTS = 2


@dataclass
class SplitBuilder:
    name: str
    option: str
    size: int | None
    entries: list[Entry]
    usual: int = DEFAULT_SIZE  # the most that it takes if no size is given
    barred: set[str] = field(default_factory=set)  # documents that it may not borrow
    examples: list[Example] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def needed(self) -> int:
        return FEWEST_EXAMPLES if self.size is None else self.size

    @property
    def documents(self) -> int:
        return len({example.document for example in self.examples})

    @property
    def is_short(self) -> bool:
        return not self.can_do_with(len(self.examples), self.documents)

    def can_do_with(self, examples: int, documents: int) -> bool:
        return examples >= self.needed and documents >= min(FEWEST_DOCUMENTS, self.needed)

    def fill(self, cutter: Cutter, fitting: Sequence[Example] = ()) -> None:
        self.skipped = Counter()
        size = self.usual if self.size is None else self.size
        self.examples = list(islice(draw(self.entries, cutter, self.skipped, fitting), size))

    def borrow(self, lender: "SplitBuilder", cutter: Cutter) -> int:
        """Take the documents that `lender` can spare, its last first, and say how many."""
        examples, documents = len(self.examples), self.documents
        yields: dict[str, int] = {}

        def yield_of(entry: Entry) -> int:
            if entry.id not in yields:
                yields[entry.id] = sum(1 for _ in draw([entry], cutter, Counter()))
            return yields[entry.id]

        counts = [yield_of(entry) for entry in lender.entries] if lender.needed else []
        left, left_documents = sum(counts), sum(map(bool, counts))
        moved = set()
        for entry in reversed(lender.entries):
            if self.can_do_with(examples, documents):
                break
            count = 0 if entry.id in self.barred else yield_of(entry)
            if count and (not counts or lender.can_do_with(left - count, left_documents - 1)):
                self.entries.append(entry)
                moved.add(entry.id)
                examples, documents = examples + count, documents + 1
                left, left_documents = left - count, left_documents - 1
        lender.entries = [entry for entry in lender.entries if entry.id not in moved]
        return len(moved)
