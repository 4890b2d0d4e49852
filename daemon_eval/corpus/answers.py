"""Reading questions with their right answers, for `--answers`."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from daemon_eval.api.example import Example, numbered
from daemon_eval.corpus.fields import DataRow, Field, columns_of, columns_with_names
from daemon_eval.corpus.normalize import normalize_text, to_json_value
from daemon_eval.corpus.rows import read_rows
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError

_PROMPT, _ANSWER = ("prompt", "question"), ("answer", "answers")
# All acceptable answers go in the reference, since a decoder can see an example's columns.
_SEPARATOR = " || "
_SPREADSHEET_DATE = re.compile(r"\d{4}-\d\d-\d\d 00:00:00")
_ACCEPTED = "Pass a file's path, or a list of (prompt, answer) pairs or of dicts."


def read_answers(
    source: str | os.PathLike[str] | Iterable[Any], encoding: str = "utf-8"
) -> list[Example]:
    """Return an example for each question, with its answer as the reference.

    Args:
        source: A file with the columns `prompt` and `answer`, or pairs, dicts or a DataFrame.
        encoding: The encoding of a text file.
    """
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        rows = read_rows(name, encoding, names=(*_PROMPT, *_ANSWER))
    else:
        name, rows = "The list of answers", _rows(source)
    if not (examples := [_example(row) for row in rows if not row.is_blank]):
        raise UserError(f"{name} holds no questions. Give each a prompt and an answer.")
    return numbered(examples)


def _rows(items: Any) -> Iterator[DataRow]:
    if isinstance(items, bytes | Mapping) or not isinstance(items, Iterable):
        raise UserError(f"The answers are a {type(items).__name__}. {_ACCEPTED}")
    for index, item in enumerate(_records(items)):
        where = f"Item {index} of the answers"
        if isinstance(item, Mapping):
            yield DataRow(item, where)
        elif isinstance(item, tuple | list) and len(item) == 2:
            yield DataRow({"prompt": item[0], "answer": item[1]}, where)
        else:
            raise UserError(f"{where} is {repr(item)[:80]}. {_ACCEPTED}")


def _records(items: Any) -> Any:
    if hasattr(items, "notna") and items.ndim == 2:  # pandas has several kinds of missing value.
        return items.astype(object).where(items.notna(), None).to_dict("records")
    return items


def _example(row: DataRow) -> Example:
    asked, answered = _column(row, _PROMPT), _column(row, _ANSWER)
    if not (prompt := normalize_text(Field((asked,)).text(row))).strip():
        raise UserError(f"{row.where} has an empty prompt. Fill it in, or remove the row.")
    given = to_json_value(row[answered])
    answers = [_text(each, row.where) for each in (given if isinstance(given, list) else [given])]
    if not (reference := _SEPARATOR.join(filter(None, answers))):
        raise UserError(f"{row.where} has an empty answer. Fill it in, or remove the row.")
    columns = {name: cell for name, cell in row.items() if name not in (asked, answered)}
    return Example(prompt, reference, digest(prompt), to_json_value(columns))


def _column(row: DataRow, names: tuple[str, ...]) -> str:
    """Return the row's column for the first of these names that it has."""
    for name in names:
        if len(found := columns_with_names(row, [name])) > 1:
            raise UserError(f"{row.where} has {len(found)} columns named {name}. Keep only one.")
        if found:
            return found[0]
    raise UserError(f"{row.where} has no column named {names[0]}. {columns_of(row)}")


def _text(answer: Any, where: str) -> str:
    if isinstance(answer, dict | list):
        raise UserError(
            f"{where}: the answer holds a {type(answer).__name__}. Give a text, a number, or a "
            "list of acceptable ones."
        )
    if isinstance(answer, float):
        return f"{Decimal(str(answer)).normalize():f}"  # This gives 1969 for 1969.0.
    text = "" if answer is None else normalize_text(str(answer)).strip()
    if _SPREADSHEET_DATE.fullmatch(text):
        raise UserError(
            f"{where}: the answer {text} is stored as a date, which no reply would match. Format "
            "the column as text, and type the answer as a reply would put it."
        )
    return text
