"""The fixed split of human text into fitting and evaluation examples."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from daemon_eval.api.corpus import Corpus, Document, Pair
from daemon_eval.api.example import Example
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.corpus.partitioner import CorpusPartitioner, whole_id
from daemon_eval.corpus.reservoir import Entry, copy_id
from daemon_eval.corpus.split_builder import DEFAULT_SIZE, FEWEST_DOCUMENTS, SplitBuilder
from daemon_eval.corpus.tidy import set_apart
from daemon_eval.corpus.windows import Cutter
from daemon_eval.util.errors import UserError, excerpt

_ROWS = (Document, Pair)


@dataclass(frozen=True)
class Split:
    fit: list[Example]
    evaluation: list[Example]
    pairs: bool  # the pairs were given, not cut, so EOS ends a text
    skipped: dict[str, int]  # rows, by reason
    notes: list[str]

    @property
    def remarks(self) -> list[str]:
        """The notes, and what was skipped."""
        return [*self.notes, *skipped_note(self.skipped)]

    def spaced(self, tokenizer: Tokenizer, limit: int) -> "Split":
        """For pairs that no chat template sets apart, with the space that a model would write.

        The prompts, and so their random streams, stay the same.
        """
        given = self.fit + self.evaluation
        references = set_apart([e.prompt for e in given], [e.reference for e in given])
        examples = [
            e if text == e.reference else replace(e, reference=tokenizer.cut(text, limit))
            for e, text in zip(given, references, strict=True)
        ]
        if examples == given:
            return self
        notes = [*self.notes, "A space was put between each prompt and a reference that had none."]
        size = len(self.fit)
        return replace(self, fit=examples[:size], evaluation=examples[size:], notes=notes)


def skipped_note(counts: dict[str, int]) -> list[str]:
    """Empty if no row was skipped."""
    skipped = ", ".join(f"{count} {reason}" for reason, count in counts.items() if count)
    return [f"Skipped in the data: {skipped}."] if skipped else []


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
    usual_fit_size: int = DEFAULT_SIZE,
) -> Split:
    """A size of None is "up to the usual", and 0 is "none". `exclude` stays out of evaluation."""
    cutter = Cutter(tokenizer, prompt_tokens, max_new_tokens)
    held_out = _held_out(data, eval_data)
    shelf = other = CorpusPartitioner(
        _checked(data, data.read), cutter.tokens, halve=held_out is None
    )
    if held_out is not None and eval_size != 0:
        other = CorpusPartitioner(held_out, cutter.tokens, halve=False)
    shared = other is shelf
    skipped = shelf.skipped + (Counter() if shared else other.skipped)
    if shelf.pairs != other.pairs and fit_size != 0 and other.halves[0].count:
        raise UserError(
            "One of the fitting and evaluation corpora holds documents and the other holds prompt "
            "and reference pairs, so a fit would not carry over. Give both the same kind."
        )

    fit = SplitBuilder("fitting", "--fit-size", fit_size, shelf.halves[0].entries, usual_fit_size)
    offered = other.halves[1 if shared else 0].entries
    saved = _overlap([*offered, *fit.entries], set(exclude), other)
    fitted = {entry.id for entry in offered if shelf.halves[0].has_copy_of(entry)}
    fitted |= _overlap(offered, shelf.halves[0].blocks, other)

    def evaluation_without(barred: set[str]) -> SplitBuilder:
        entries = [entry for entry in offered if not barred or entry.id not in barred]
        side = SplitBuilder("evaluation", "--eval-size", eval_size, entries, barred=saved)
        side.fill(cutter, fit.examples)
        return side

    fit.fill(cutter)
    evaluation = evaluation_without(saved | fitted)
    if not shared and evaluation.is_short and fit_size == 0:
        fitted = set()
        evaluation = evaluation_without(saved)
    if eval_size != 0:
        skipped["duplicate" if shared else "also in fitting"] += len(fitted)
        left_out = saved - fitted
        skipped["in the saved fit"] += sum(e.id in left_out for e in offered) if left_out else 0

    notes = _rebalance(fit, evaluation, cutter) if held_out is None else []
    skipped += fit.skipped + evaluation.skipped
    if short := [side for side in (fit, evaluation) if side.is_short]:
        raise _too_little(short, None if other.pairs else cutter, skipped)
    for side in (fit, evaluation):
        if side.size is None and len(side.examples) < side.usual:
            notes.append(f"The text gives only {len(side.examples)} examples for {side.name}.")
    notes += _remarks([shelf, other])
    notes += dict.fromkeys(note for each in (data, eval_data) if each for note in each.notes())
    return Split(fit.examples, evaluation.examples, other.pairs, dict(skipped), notes)


def _held_out(data: Corpus, eval_data: Corpus | None) -> Iterable[Document | Pair] | None:
    corpus = data if eval_data is None else eval_data
    with corpus.blamed("to read"):
        rows = corpus.read_held_out()
    if rows is not None:
        return _checked(corpus, lambda: rows)
    return None if eval_data is None else _checked(corpus, corpus.read)


def _checked(
    corpus: Corpus, read: Callable[[], Iterable[Document | Pair]]
) -> Iterator[Document | Pair]:
    with corpus.blamed("to read"):
        for row in read():
            if not isinstance(row, _ROWS):
                raise corpus.fault(f"gave {excerpt(str(row))}, which is not a Document or a Pair.")
            yield row


def _overlap(entries: list[Entry], documents: set[str], shelf: CorpusPartitioner) -> set[str]:
    """Those among `documents`, copied from one, or in a text that they divide into other blocks."""
    if not documents:
        return set()
    divided_otherwise = set(map(whole_id, documents.difference(*(h.blocks for h in shelf.halves))))
    return {
        entry.id
        for entry in entries
        if entry.id in documents
        or whole_id(entry.id) in divided_otherwise
        or any(copy_id(row) in documents for row in entry.rows)
    }


def _rebalance(fit: SplitBuilder, evaluation: SplitBuilder, cutter: Cutter) -> list[str]:
    if fit.is_short == evaluation.is_short:
        return []
    short, lender = (fit, evaluation) if fit.is_short else (evaluation, fit)
    moved = short.borrow(lender, cutter)
    fit.fill(cutter)
    evaluation.fill(cutter, fit.examples)
    return [f"Half the text is too little for {short.name}, so it took {moved} more documents."]


def _too_little(
    sides: list[SplitBuilder], cutter: Cutter | None, skipped: Counter[str]
) -> UserError:
    length = f" of {cutter.prompt_tokens} + {cutter.max_new_tokens} tokens" if cutter else ""
    facts = [
        f"{side.name} needs {side.needed} examples{length} from at least {FEWEST_DOCUMENTS} "
        f"documents, and its share gives {len(side.examples)} from {side.documents}"
        for side in sides
    ]
    if skipped:
        facts.append("rows skipped: " + ", ".join(f"{n} {why}" for why, n in skipped.items()))
    remedies = ["Give more text"] + [
        f"lower {side.option} to {len(side.examples)}"
        for side in sides
        if side.size is not None and side.documents >= FEWEST_DOCUMENTS
    ]
    if cutter:
        remedies.append("lower --prompt-tokens or --max-new-tokens")
    return UserError(f"Too little text: {'; '.join(facts)}. {', or '.join(remedies)}.")


def _remarks(shelves: list[CorpusPartitioner]) -> Iterator[str]:
    if any(shelf.in_blocks for shelf in shelves):
        yield "With so few documents, contiguous blocks of them stand in for documents."
    if any(half.is_sampled for shelf in shelves for half in shelf.halves):
        yield "The corpus is large, so examples come from a fixed sample of its documents."
