"""Drawing examples evenly from documents, and tokenising only the text that is drawn from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.api.example import Example
from daemon_eval.corpus.normalize import to_json_value
from daemon_eval.corpus.split.identity import row_id
from daemon_eval.corpus.split.reservoir import HeldDocument
from daemon_eval.corpus.split.windows import WindowCutter, divide
from daemon_eval.util.digest import digest
from daemon_eval.util.limits import check_prompt

_PASSAGE_CHARACTERS_PER_TOKEN = 64  # About 14 windows are then tokenised at a time.


def draw(
    documents: Iterable[HeldDocument],
    cutter: WindowCutter,
    skipped: Counter[str],
    fitting: Iterable[Example] = (),
) -> Iterator[Example]:
    """Yield an example from each document in turn, but no duplicate or copy of `fitting`."""
    seen = {(example.prompt, example.reference): "also in fitting" for example in fitting}
    prompts: Counter[str] = Counter()
    for example in _round_robin(_examples(document, cutter, skipped) for document in documents):
        if reason := seen.get((example.prompt, example.reference)):
            skipped[reason] += 1
            continue
        seen[example.prompt, example.reference] = "duplicate"
        yield replace(example, repeat=prompts[example.prompt])
        prompts[example.prompt] += 1


def _examples(held: HeldDocument, cutter: WindowCutter, skipped: Counter[str]) -> Iterator[Example]:
    def from_row(row: Document | Pair) -> Iterator[Example]:
        def example(prompt: str, reference: str) -> Example:
            columns = to_json_value(row.columns)
            return Example(prompt, reference, held.id, columns, source=row_id(row))

        if isinstance(row, Document):
            found = False
            for window in _windows(row.text, cutter, held.position):
                found = True
                yield example(*window)
            skipped["too short"] += not found
        elif (reference := cutter.tokenizer.cut(row.reference, cutter.max_new_tokens)).strip():
            check_prompt(row.prompt)
            yield example(row.prompt, reference)
        else:
            skipped["empty"] += 1

    return _round_robin(map(from_row, _shuffled(held.rows, held.position)))


def _windows(text: str, cutter: WindowCutter, seed: int) -> Iterator[tuple[str, str]]:
    def from_passage(index: int, passage: str) -> Iterator[tuple[str, str]]:
        for window in _shuffled(list(cutter.windows(passage)), seed, index):
            if cutter.is_exact(*window):
                yield window

    count = max(1, round(len(text) / (_PASSAGE_CHARACTERS_PER_TOKEN * cutter.tokens)))
    passages = _shuffled(list(enumerate(divide(text, count))), seed)
    return _round_robin(from_passage(*passage) for passage in passages)


def _shuffled[T](items: Sequence[T], *seed: int) -> list[T]:
    """Shuffle by hashes, which unlike `random.shuffle` are the same in every version of Python."""
    return [items[i] for i in sorted(range(len(items)), key=lambda i: digest(seed, i))]


def _round_robin[T](sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """Yield an item from each source in turn, and start no source before its first turn."""
    while sources:
        unfinished = []
        for source in sources:
            for item in islice(source, 1):
                yield item
                unfinished.append(source)
        sources = unfinished
