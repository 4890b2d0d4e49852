"""The fixed split of human text into fitting and evaluation examples."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice

from daemon_eval.corpus.draw import draw
from daemon_eval.corpus.shelf import Entry, shelve
from daemon_eval.corpus.source import Corpus
from daemon_eval.corpus.windows import Cutter
from daemon_eval.errors import UserError
from daemon_eval.example import Example
from daemon_eval.tokenizer import Tokenizer

DEFAULT_SIZE = 128
FEWEST_EXAMPLES = 8


@dataclass(frozen=True)
class Split:
    fit: list[Example]
    evaluation: list[Example]
    pairs: bool  # the pairs were given, not cut, so EOS ends a text
    skipped: dict[str, int]  # rows, by reason
    notes: list[str]


@dataclass
class _Side:
    name: str
    option: str
    size: int | None
    entries: list[Entry]
    examples: list[Example] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def fill(self, cutter: Cutter, fitting: Sequence[Example] = ()) -> None:
        self.skipped = Counter()
        size = DEFAULT_SIZE if self.size is None else self.size
        self.examples = list(islice(draw(self.entries, cutter, self.skipped, fitting), size))

    def can_do_with(self, examples: int, documents: int) -> bool:
        needed = FEWEST_EXAMPLES if self.size is None else self.size
        return examples >= needed and documents >= min(2, needed)

    @property
    def documents(self) -> int:
        return len({example.document for example in self.examples})

    @property
    def is_short(self) -> bool:
        return not self.can_do_with(len(self.examples), self.documents)


def make_split(
    data: Corpus,
    eval_data: Corpus | None,
    tokenizer: Tokenizer,
    *,
    prompt_tokens: int,
    max_new_tokens: int,
    fit_size: int | None,
    eval_size: int | None,
    exclude: Collection[str] = (),
) -> Split:
    """A size of None is "up to 128", and 0 is "not needed". `exclude` stays out of evaluation."""
    cutter = Cutter(tokenizer, prompt_tokens, max_new_tokens)
    held_out = data.read_held_out() if eval_data is None else eval_data.read_held_out()
    if held_out is None and eval_data is not None:
        held_out = eval_data.read()
    shelf = shelve(data.read(), cutter.tokens, halve=held_out is None)
    other = shelf if held_out is None else shelve(held_out, cutter.tokens, halve=False)
    barred = {*exclude, *(entry.id for entry in shelf.halves[0])}
    candidates = shelf.halves[1] if held_out is None else other.halves[0]
    fit = _Side("fitting", "--fit-size", fit_size, shelf.halves[0])
    kept = [entry for entry in candidates if entry.id not in barred]
    evaluation = _Side("evaluation", "--eval-size", eval_size, kept)
    fit.fill(cutter)
    evaluation.fill(cutter, fit.examples)
    skipped = shelf.skipped + fit.skipped + evaluation.skipped
    notes = []
    for side in (fit, evaluation):
        if side.is_short:
            raise UserError(
                f"Too little text: {side.name} has {len(side.examples)} examples. "
                f"Lower {side.option}, or give more text."
            )
        if side.size is None and len(side.examples) < DEFAULT_SIZE:
            notes.append(f"The text gives only {len(side.examples)} examples for {side.name}.")
    return Split(fit.examples, evaluation.examples, other.pairs, dict(skipped), notes)
