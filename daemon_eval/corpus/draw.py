"""Drawing examples evenly from documents, tokenising no more than is drawn from."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from daemon_eval.api.corpus import Document, Pair
from daemon_eval.api.example import Example
from daemon_eval.corpus.plain import plain
from daemon_eval.corpus.reservoir import Entry, copy_id
from daemon_eval.corpus.windows import Cutter, divide
from daemon_eval.util.digest import digest
from daemon_eval.util.limits import check_prompt

T = TypeVar("T")

_PASSAGE_CHARACTERS_PER_TOKEN = 64  # about 14 windows are tokenised at a time


def draw(
    entries: Iterable[Entry], cutter: Cutter, skipped: Counter[str], fitting: Iterable[Example] = ()
) -> Iterator[Example]:
    """One example from each document in turn, leaving out repeats and copies of `fitting`."""
    seen = {(example.prompt, example.reference): "also in fitting" for example in fitting}
    prompts: Counter[str] = Counter()
    for example in _round_robin(_examples(entry, cutter, skipped) for entry in entries):
        if reason := seen.get((example.prompt, example.reference)):
            skipped[reason] += 1
            continue
        seen[example.prompt, example.reference] = "duplicate"
        yield replace(example, repeat=prompts[example.prompt])
        prompts[example.prompt] += 1


def _examples(entry: Entry, cutter: Cutter, skipped: Counter[str]) -> Iterator[Example]:
    def from_row(row: Document | Pair) -> Iterator[Example]:
        if isinstance(row, Document):
            found = False
            for prompt, reference in _windows(row.text, cutter, entry.position):
                found = True
                yield Example(prompt, reference, entry.id, plain(row.columns), source=copy_id(row))
            skipped["too short"] += not found
        elif (reference := cutter.tokenizer.cut(row.reference, cutter.max_new_tokens)).strip():
            check_prompt(row.prompt)
            yield Example(row.prompt, reference, entry.id, plain(row.columns), source=copy_id(row))
        else:
            skipped["empty"] += 1

    return _round_robin(map(from_row, _shuffled(entry.rows, entry.position)))


def _windows(text: str, cutter: Cutter, seed: int) -> Iterator[tuple[str, str]]:
    def from_passage(index: int, passage: str) -> Iterator[tuple[str, str]]:
        for window in _shuffled(list(cutter.windows(passage)), seed, index):
            if cutter.is_exact(*window):
                yield window

    count = max(1, round(len(text) / (_PASSAGE_CHARACTERS_PER_TOKEN * cutter.tokens)))
    passages = _shuffled(list(enumerate(divide(text, count))), seed)
    return _round_robin(from_passage(*passage) for passage in passages)


def _shuffled(items: Sequence[T], *seed: int) -> list[T]:
    """By hashes, which unlike `random.shuffle` are the same in every version of Python."""
    return [items[i] for i in sorted(range(len(items)), key=lambda i: digest(seed, i))]


def _round_robin(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """An item from each in turn. A source is not started before its first turn."""
    waiting: deque[Iterator[T]] = deque()
    unstarted = iter(sources)
    while source := next(unstarted, None) or (waiting.popleft() if waiting else None):
        for item in source:
            yield item
            waiting.append(source)
            break
