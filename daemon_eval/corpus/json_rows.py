"""Reading JSON and JSON lines as rows, and holding one row at a time."""

import io
import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from daemon_eval.corpus.fields import (
    ALL_USUAL_NAMES,
    CONVERSATION_NAMES,
    DataRow,
    columns_with_names,
)
from daemon_eval.corpus.json_stream import JsonStream, too_deep
from daemon_eval.corpus.messages import holds_messages
from daemon_eval.corpus.opening import lines_of
from daemon_eval.util import limits
from daemon_eval.util.errors import UserError

_decode = json.JSONDecoder().raw_decode


def read_json_lines(file: TextIO, path: Path) -> Iterator[DataRow]:
    name = str(path)
    for number, line in enumerate(lines_of(file, path), 1):
        try:
            value, end = _decode(line)
        except RecursionError, ValueError:
            end = 0
        if end and not line[end:].strip():
            yield _row(value, f"{name}, line {number}")
        elif not line.isspace():  # The stream is slower, but reads padded lines and names faults.
            for value in JsonStream(io.StringIO(line.rstrip()), path, number).values():
                yield _row(value, f"{name}, line {number}")


def read_json(file: TextIO, path: Path) -> Iterator[DataRow]:
    """Read a list, an object around one list or around parallel lists, or objects in a row."""
    name = str(path)
    for number, item in enumerate(_items(JsonStream(file, path), path), 1):
        yield _row(item, f"{name}, item {number}")


def _items(stream: JsonStream, path: Path) -> Iterator[Any]:
    if stream.peek() in ("[", ""):
        return chain(stream.items(), stream.values())
    first = stream.value()
    if isinstance(first, dict) and not stream.peek():
        lists = {name: value for name, value in first.items() if isinstance(value, list) and value}
        if any(holds_messages(lists[x]) for x in columns_with_names(lists, CONVERSATION_NAMES)):
            return iter([first])
        if len(lists) == 1 and isinstance((only := next(iter(lists.values())))[0], dict):
            return iter(only)
        usual = columns_with_names(first, ALL_USUAL_NAMES)
        is_a_row = any(isinstance(first[name], str) for name in usual)
        if len(lists) > 1 and not is_a_row:
            return _zipped(lists, path)
    return chain([first], stream.values())


def _zipped(columns: dict[str, list[Any]], path: Path) -> Iterator[dict[str, Any]]:
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(values)}" for name, values in columns.items())
        raise UserError(
            f"The lists in {path} differ in length, so they cannot be columns: {lengths}. "
            "Keep only those that have an item for each row."
        )
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _row(value: Any, where: str) -> DataRow:
    if value is None or isinstance(value, str):
        return DataRow({"text": value}, where)
    if isinstance(value, list) and holds_messages(value):
        value = {"messages": value}
    if not isinstance(value, dict):
        raise UserError(
            f"{where} is not a row. Write each row as a JSON object, "
            'such as {"text": "…"}, on a line of its own or in the list of a .json file.'
        )
    level: Any = value.values()
    for _ in range(limits.DEEPEST_JSON):
        if not (nested := [each for each in level if isinstance(each, (dict, list))]):
            return DataRow(value, where)
        level = chain.from_iterable(x.values() if isinstance(x, dict) else x for x in nested)
    raise too_deep(where)
