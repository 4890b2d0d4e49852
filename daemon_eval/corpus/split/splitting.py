"""Making the split, with no document on both sides, and explaining what was left out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from daemon_eval.api.corpus import Corpus, Document, Pair
from daemon_eval.api.example import Example
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.corpus.normalize import add_missing_spaces
from daemon_eval.corpus.split.builder import DEFAULT_SIZE, FEWEST_DOCUMENTS, SplitBuilder
from daemon_eval.corpus.split.draw import draw
from daemon_eval.corpus.split.identity import row_id, whole_id
from daemon_eval.corpus.split.partition import partition
from daemon_eval.corpus.split.reservoir import DocumentReservoir, HeldDocument
from daemon_eval.corpus.split.windows import WindowCutter
from daemon_eval.util.errors import UserError, excerpt

_ROW_TYPES = (Document, Pair)
_LENGTH_SAMPLE = 256  # This many references decide the length, whatever the sizes of the sides.
_LONGEST_SAMPLED = 1024  # They are read up to this many tokens.

# It maps some references, and the prompts that must leave room, to a length and a note of it.
LengthChooser = Callable[[Sequence[str], Sequence[str]], tuple[int, str]]


@dataclass(frozen=True)
class Split:
    """The examples of a run.

    Attributes:
        fit: The examples for fitting.
        evaluation: The examples for evaluation.
        pairs: Whether the corpus held pairs, so that the end-of-text token ends a text.
        skipped: The number of rows that were skipped, by reason.
        notes: Sentences for the user about how the corpus was read and divided.
        max_new_tokens: The length to which the references were cut.
    """

    fit: list[Example]
    evaluation: list[Example]
    pairs: bool
    skipped: dict[str, int]
    notes: list[str]
    max_new_tokens: int

    @property
    def remarks(self) -> list[str]:
        """The notes, followed by one that counts the skipped rows."""
        return [*self.notes, *skipped_note(self.skipped)]

    def spaced(self, tokenizer: Tokenizer, limit: int) -> Split:
        """Start each reference with the space that a model would write, if most lack it.

        The prompts, and so their random streams, stay the same. A reference that gains a space
        is cut again to `limit` tokens.
        """
        given = self.fit + self.evaluation
        references = add_missing_spaces([e.prompt for e in given], [e.reference for e in given])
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
    """Return a note of the skipped rows, from their counts by reason, or no note if all are 0."""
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
    choose_length: LengthChooser | None = None,
) -> Split:
    """Choose the examples for fitting and for evaluation.

    Args:
        data: The corpus. It is halved, unless there is separate text for evaluation.
        eval_data: A separate corpus for evaluation.
        tokenizer: The tokenizer that counts the lengths.
        prompt_tokens: The length of a prompt that is cut from a document.
        max_new_tokens: The length of a reference.
        fit_size: The number of fitting examples, or None for up to `usual_fit_size`.
        eval_size: The number of evaluation examples, or None for up to `DEFAULT_SIZE`.
        exclude: The ids of a saved fit's documents, which stay out of evaluation.
        usual_fit_size: The most fitting examples to take if `fit_size` is None.
        choose_length: What gives the length in place of `max_new_tokens`, if the data is pairs.
    """
    cutter = WindowCutter(tokenizer, prompt_tokens, max_new_tokens)
    rows, held_out = _checked(data, data.read), _held_out(data, eval_data)
    is_halved, skipped = held_out is None, Counter[str]()
    if held_out is None:
        fit_half, eval_half = partition(rows, cutter.tokens, skipped, halve=True)
        pairs = fit_half.has_pairs or eval_half.has_pairs
    else:
        (fit_half,) = partition(rows, cutter.tokens, skipped, halve=False)
        eval_half, pairs = DocumentReservoir(), fit_half.has_pairs
        if eval_size != 0:
            (eval_half,) = partition(held_out, cutter.tokens, skipped, halve=False)
            pairs = eval_half.has_pairs
    skipped, offered = +skipped, eval_half.documents()
    if not is_halved and pairs != fit_half.has_pairs and fit_size != 0 and offered:
        raise UserError(
            "One of the fitting and evaluation corpora holds documents and the other holds prompt "
            "and reference pairs, so a fit would not carry over. Give both the same kind."
        )

    notes = []
    if pairs and choose_length:
        count = max(_LENGTH_SAMPLE, fit_size or 0, eval_size or 0)
        halves = [_first_pairs(half, cutter, count) for half in (fit_half, eval_half)]
        # The fitting half decides, so that a fit and a later run agree, and no evaluation text
        # shapes a fit.
        references = [example.reference for example in (halves[0] or halves[1])[:_LENGTH_SAMPLE]]
        length, note = choose_length(references, [e.prompt for half in halves for e in half])
        cutter, notes = replace(cutter, max_new_tokens=length), [note]

    fit = SplitBuilder("fitting", "--fit-size", fit_size, usual_fit_size, cutter)
    fit.documents = fit_half.documents()
    fit.fill()

    blocks = eval_half.block_ids | (fit_half.block_ids if is_halved else set())
    saved = _overlapping([*offered, *fit.documents], set(exclude), blocks)
    fitted = {document.id for document in offered if fit_half.has_copy_of(document)}
    fitted |= _overlapping(offered, fit_half.block_ids, blocks)
    evaluation = SplitBuilder("evaluation", "--eval-size", eval_size, DEFAULT_SIZE, cutter)
    evaluation.documents = _without(offered, saved | fitted)
    evaluation.fill(fit.examples)
    if not is_halved and evaluation.is_short and fit_size == 0:
        # Nothing is fitted, so the text that both corpora hold may be evaluated after all.
        fitted, evaluation.documents = set(), _without(offered, saved)
        evaluation.fill()
    if eval_size != 0:
        skipped["duplicate" if is_halved else "also in fitting"] += len(fitted)
        skipped["in the saved fit"] += len(offered) - len(fitted) - len(evaluation.documents)

    notes += _rebalance(fit, evaluation, saved) if is_halved else []
    skipped += fit.skipped + evaluation.skipped
    if short := [side for side in (fit, evaluation) if side.is_short]:
        raise _too_little(short, None if pairs else cutter, skipped)
    for side in (fit, evaluation):
        if side.size is None and len(side.examples) < side.default_size:
            notes.append(f"The text gives only {len(side.examples)} examples for {side.name}.")
    if fit_half.block_ids or eval_half.block_ids:
        notes.append("With so few documents, contiguous blocks of them stand in for documents.")
    if fit_half.is_sampled or eval_half.is_sampled:
        notes.append("The corpus is large, so examples come from a fixed sample of its documents.")
    notes += dict.fromkeys(
        note for each in (data, eval_data) if each for note in each.reading_notes()
    )
    return Split(
        fit.examples, evaluation.examples, pairs, dict(skipped), notes, cutter.max_new_tokens
    )


def _first_pairs(half: DocumentReservoir, cutter: WindowCutter, count: int) -> list[Example]:
    """Return the pairs that a side would draw first, with their references all but whole."""
    documents = half.documents() if half.has_pairs else []
    examples = draw(documents, replace(cutter, max_new_tokens=_LONGEST_SAMPLED), Counter())
    return list(islice(examples, count))


def _held_out(data: Corpus, eval_data: Corpus | None) -> Iterable[Document | Pair] | None:
    """Return the rows that are set aside for evaluation, or None if the corpus is to be halved."""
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
            if not isinstance(row, _ROW_TYPES):
                raise corpus.fault(f"gave {excerpt(str(row))}, which is not a Document or a Pair.")
            yield row


def _overlapping(documents: list[HeldDocument], ids: set[str], block_ids: set[str]) -> set[str]:
    """Find the documents that `ids` name, that copy a row, or whose text `ids` divide otherwise."""
    if not ids:
        return set()
    divided_otherwise = set(map(whole_id, ids - block_ids))
    return {
        document.id
        for document in documents
        if document.id in ids
        or whole_id(document.id) in divided_otherwise
        or any(row_id(row) in ids for row in document.rows)
    }


def _without(documents: list[HeldDocument], ids: set[str]) -> list[HeldDocument]:
    # An id takes time to compute, so none is asked for if nothing is to be left out.
    return [document for document in documents if not ids or document.id not in ids]


def _rebalance(fit: SplitBuilder, evaluation: SplitBuilder, saved: set[str]) -> list[str]:
    """Let the one side that is short borrow from the other, and return a note of it."""
    if fit.is_short == evaluation.is_short:
        return []
    name = fit.name if fit.is_short else evaluation.name
    moved = fit.borrow(evaluation) if fit.is_short else evaluation.borrow(fit, barred=saved)
    fit.fill()
    evaluation.fill(fit.examples)
    return [f"Half the text is too little for {name}, so it took {moved} more documents."]


def _too_little(
    sides: list[SplitBuilder], cutter: WindowCutter | None, skipped: Counter[str]
) -> UserError:
    length = f" of {cutter.prompt_tokens} + {cutter.max_new_tokens} tokens" if cutter else ""
    facts = [
        f"{side.name} needs {side.needed} examples{length} from at least {FEWEST_DOCUMENTS} "
        f"documents, and its share gives {len(side.examples)} from {side.documents_used}"
        for side in sides
    ]
    if skipped:
        facts.append("rows skipped: " + ", ".join(f"{n} {why}" for why, n in skipped.items()))
    remedies = ["Give more text"] + [
        f"lower {side.flag} to {len(side.examples)}"
        for side in sides
        if side.size is not None and side.documents_used >= FEWEST_DOCUMENTS
    ]
    if cutter:
        remedies.append("lower --prompt-tokens or --max-new-tokens")
    return UserError(f"Too little text: {'; '.join(facts)}. {', or '.join(remedies)}.")
