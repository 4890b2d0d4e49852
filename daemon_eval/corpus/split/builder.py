"""Filling one side of the split with examples, and borrowing documents if it has too few."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from daemon_eval.api.example import Example
from daemon_eval.corpus.split.draw import draw
from daemon_eval.corpus.split.reservoir import HeldDocument
from daemon_eval.corpus.split.windows import WindowCutter

DEFAULT_SIZE = 128
FEWEST_EXAMPLES = 8
FEWEST_DOCUMENTS = 2


@dataclass
class SplitBuilder:
    """The documents of the fitting or the evaluation side, and the examples drawn from them."""

    name: str
    flag: str
    size: int | None
    default_size: int
    cutter: WindowCutter
    documents: list[HeldDocument] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def needed(self) -> int:
        return FEWEST_EXAMPLES if self.size is None else self.size

    @property
    def documents_used(self) -> int:
        return len({example.document for example in self.examples})

    @property
    def is_short(self) -> bool:
        return not self._is_enough(len(self.examples), self.documents_used)

    def fill(self, fitting: Sequence[Example] = ()) -> None:
        """Draw the examples afresh, leaving out any that are also in `fitting`."""
        self.skipped = Counter()
        size = self.default_size if self.size is None else self.size
        self.examples = list(islice(draw(self.documents, self.cutter, self.skipped, fitting), size))

    def borrow(self, lender: SplitBuilder, barred: Collection[str] = ()) -> int:
        """Take documents that `lender` can spare, its last first, and return how many."""

        @cache
        def capacity(document: HeldDocument) -> int:
            return sum(1 for _ in draw([document], self.cutter, Counter()))

        examples, documents = len(self.examples), self.documents_used
        counts = list(map(capacity, lender.documents)) if lender.needed else []
        left, left_documents = sum(counts), sum(map(bool, counts))
        moved = set()
        for document in reversed(lender.documents):
            if self._is_enough(examples, documents):
                break
            count = 0 if document.id in barred else capacity(document)
            if count and (not counts or lender._is_enough(left - count, left_documents - 1)):
                self.documents.append(document)
                moved.add(document)
                examples, documents = examples + count, documents + 1
                left, left_documents = left - count, left_documents - 1
        lender.documents = [document for document in lender.documents if document not in moved]
        return len(moved)

    def _is_enough(self, examples: int, documents: int) -> bool:
        return examples >= self.needed and documents >= min(FEWEST_DOCUMENTS, self.needed)
