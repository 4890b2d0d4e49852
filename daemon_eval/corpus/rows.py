"""Reading tables, JSON, Parquet files and workbooks as rows."""

import gzip
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path

from daemon_eval.corpus.fields import DataRow
from daemon_eval.corpus.json_rows import read_json, read_json_lines
from daemon_eval.corpus.opening import format_of, open_text, reading
from daemon_eval.corpus.table import read_table
from daemon_eval.corpus.workbook import read_workbook
from daemon_eval.util import limits
from daemon_eval.util.errors import UserError

ROW_FORMATS = ("jsonl", "ndjson", "json", "csv", "tsv", "parquet", "xlsx")
_PARQUET_BYTES = 1 << 22  # About this much is read and decoded at a time.


def read_rows(
    path: str | Path, encoding: str = "utf-8", *, names: Collection[str] = (), quoted: bool = True
) -> Iterator[DataRow]:
    """Yield the rows of a file, one at a time.

    Args:
        path: The file. Its extension is one of `ROW_FORMATS`. All but `xlsx` may add `.gz`.
        encoding: The encoding of a text file.
        names: Column names by which to find a table's header, besides the usual ones.
        quoted: False for a table in which quotation marks are plain text.

    Raises:
        UserError: The file cannot be read, or is malformed. The message names the place.
    """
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
    if kind == "xlsx":
        yield from read_workbook(path, names)
        return
    with open_text(path, encoding) as file:
        if kind in ("csv", "tsv"):
            yield from read_table(file, path, names, quoted)
        elif kind == "json":
            yield from read_json(file, path)
        else:
            yield from read_json_lines(file, path)


def _parquet(path: Path) -> Iterator[DataRow]:
    import pyarrow
    import pyarrow.parquet

    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rb") as file:
        try:
            # By default a whole row group is read first, and a file may have only one.
            table = pyarrow.parquet.ParquetFile(file, buffer_size=_PARQUET_BYTES, pre_buffer=False)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            row_size = max((g.total_byte_size // max(1, g.num_rows) for g in groups), default=0)
            batch_size = min(1024, 1 + _PARQUET_BYTES // max(1, row_size))
            places = (f"{path}, row {number}" for number in count(1))
            for batch in table.iter_batches(batch_size, use_threads=False):
                is_large = batch.nbytes > limits.LONGEST_ROW
                for row in map(DataRow, batch.to_pylist(), places, strict=False):
                    if is_large and len(str(row)) > limits.LONGEST_ROW:
                        raise limits.row_too_long(row.where)
                    yield row
        except pyarrow.ArrowException as error:
            raise UserError(f"{path} is not a whole Parquet file. Export it again.") from error
