"""Making a corpus of texts that are already in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from daemon_eval.api.corpus import Corpus, Document, Pair
from daemon_eval.corpus.fields import DataRow
from daemon_eval.corpus.layout import Layout
from daemon_eval.corpus.messages import holds_messages
from daemon_eval.util.errors import UserError

_ACCEPTED = "Pass a list of texts, of (prompt, reference) tuples or of dicts, or one table."


@dataclass
class _InMemory(Corpus):
    """The caller's own texts."""

    rows: list[Document | Pair]
    remarks: Sequence[str] = ()

    def reading_notes(self) -> Sequence[str]:
        return self.remarks

    def read(self) -> list[Document | Pair]:
        return self.rows


def corpus_of(items: Iterable[Any]) -> Corpus:
    """Wrap texts, tuples, dicts, `Document`s, `Pair`s, a DataFrame or a `datasets.Dataset`."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise UserError(f"The data is a {type(items).__name__}. {_ACCEPTED}")
    if hasattr(items, "notna"):  # pandas has several kinds of missing value.
        table: Any = items
        table = table.astype(object).where(table.notna(), None)
        items = table.to_dict("records") if table.ndim == 2 else table
    items = list(items)
    if all(isinstance(item, Document | Pair) for item in items):
        return _InMemory(items)
    layout = Layout()
    rows, has_columns = list(layout.read(_rows(items))), any(isinstance(x, Mapping) for x in items)
    return _InMemory(rows, layout.notes * has_columns)


def _rows(items: list[Any]) -> Iterator[DataRow]:
    kinds = set()
    for index, item in enumerate(items):
        where = f"Item {index} of the data"
        if item is None:
            yield DataRow({}, where)
            continue
        if isinstance(item, str):
            kind, cells = "texts", {"text": item}
        elif isinstance(item, Mapping):
            kind, cells = "dicts", dict(item)
        elif holds_messages(item):
            kind, cells = "conversations", {"messages": item}
        elif isinstance(item, tuple | list) and len(item) == 2:
            kind, cells = "pairs", {"prompt": item[0], "reference": item[1]}
        else:
            raise UserError(f"{where} is {repr(item)[:80]}. {_ACCEPTED}")
        kinds.add(kind)
        if len(kinds) > 1:
            raise UserError(f"{where} mixes {' and '.join(sorted(kinds))}. Pass one kind only.")
        yield DataRow(cells, where)
