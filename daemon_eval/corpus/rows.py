"""Tables, JSON and Parquet files, as rows."""

import gzip
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

from daemon_eval.corpus.fields import Row
from daemon_eval.corpus.opening import format_of, open_text, reading
from daemon_eval.corpus.table import read_table
from daemon_eval.errors import UserError

ROW_FORMATS = ("jsonl", "ndjson", "json", "csv", "tsv", "parquet")
_NOT_SPACE = re.compile(r"\S")


def read_rows(
    path: str | Path, encoding: str = "utf-8", *, names: Collection[str] = (), quoted: bool = True
) -> Iterator[Row]:
    """`names` are columns to know a table's header by, besides the usual ones."""
    path = Path(path)
    kind = format_of(path)
    if kind not in ROW_FORMATS:
        with reading(path):
            path.stat()
        raise UserError(
            f"Cannot tell the format of {path}. Save or rename it as {', '.join(ROW_FORMATS)}, "
            "or as txt if it is running text."
        )
    if kind == "parquet":
        yield from _parquet(path)
        return
    with open_text(path, encoding) as file:
        if kind in ("csv", "tsv"):
            yield from read_table(file, path, names, quoted)
        elif kind == "json":
            yield from _json(file.read(), path)
        else:
            yield from _json_lines(file, path)


def _json_lines(file: TextIO, path: Path) -> Iterator[Row]:
    for number, line in enumerate(file, 1):
        if line.strip():
            for value in _values(line.rstrip(), path, number):
                yield _row(value, f"{path}, line {number}")


def _json(text: str, path: Path) -> Iterator[Row]:
    """A list, an object around one list, or objects in a row as `datasets` writes them."""
    items = list(_values(text, path, 1))
    if len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    elif len(items) == 1 and isinstance(items[0], dict):
        lists = [value for value in items[0].values() if isinstance(value, list) and value]
        if len(lists) == 1 and isinstance(lists[0][0], dict):
            items = lists[0]
    for number, item in enumerate(items, 1):
        yield _row(item, f"{path}, item {number}")


def _values(text: str, path: Path, first_line: int) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}, line {first_line + error.lineno - 1} is not valid JSON "
                f"({error.msg}: column {error.colno}). Mend it. Only a file named .json may "
                "spread one value over several lines."
            ) from error
        except (RecursionError, ValueError) as error:
            raise UserError(
                f"{path}, from line {first_line}, is nested too deeply or holds a number that is "
                "too long. Export only the fields that are needed."
            ) from error
        yield value


def _row(value: Any, where: str) -> Row:
    if isinstance(value, dict):
        return Row(value, where)
    if value is None or isinstance(value, str):
        return Row({"text": value}, where)
    raise UserError(
        f"{where} is not a row. Write each row as a JSON object, "
        'such as {"text": "…"}, on a line of its own or in the list of a .json file.'
    )


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rb") as file:
        try:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(batch_size=256)
            cells = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(cells, 1):
                yield Row(row, f"{path}, row {number}")
        except pyarrow.ArrowException as error:
            raise UserError(f"{path} is not a whole Parquet file. Export it again.") from error
