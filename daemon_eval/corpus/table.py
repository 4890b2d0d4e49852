"""Reading tables whose cells are separated by commas, semicolons, tabs or bars."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from daemon_eval.corpus.fields import ALL_USUAL_NAMES, DataRow, simplified
from daemon_eval.corpus.opening import format_of, lines_of
from daemon_eval.util import limits
from daemon_eval.util.errors import UserError

_HEADER_LINES = 20  # The header is among this many lines at the top.
_HEADER_CHARACTERS = 100_000  # Only this much of each line is searched for column names.
_SEPARATORS = {"csv": ",;\t|", "tsv": "\t,;|", "xlsx": ","}  # The likeliest comes first.
# Mechanical Turk ends its header with two columns that its rows have no cells for.
_MAY_BE_ABSENT = ("", "Approve", "Reject")
_QUOTING = "Put a cell that holds a separator, a line break or a quotation mark in double quotes"


def read_table(file: TextIO, path: Path, names: Collection[str], quoted: bool) -> Iterator[DataRow]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_ROW))
    lines = lines_of(file, path)
    head = list(islice(lines, _HEADER_LINES))
    if not any(map(str.strip, head)):
        return
    above, separator = _find_header(head, _SEPARATORS[format_of(path)], names)
    later_names = head[above].split(separator)[1:]
    records = csv.reader(
        chain(head[above:], lines),
        delimiter=separator,
        # A reference's leading space matters, so spaces go only if the header has them too.
        skipinitialspace=bool(later_names) and all(name[:1] == " " for name in later_names),
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    header: list[str] = []
    line, required, name = above + 1, 0, str(path)
    try:
        for cells in records:
            where, line = f"{name}, line {line}", above + records.line_num + 1
            if not header:
                header = _checked_header(cells, where)
                places = (at for at, cell in enumerate(header, 1) if cell not in _MAY_BE_ABSENT)
                required = max(places, default=0)
            # Files that were joined repeat their header.
            elif cells and (_name(cells[0]) != header[0] or list(map(_name, cells)) != header):
                yield _row(header, required, cells, where)
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.row_too_long(f"{path}, line {line}") from error
        raise UserError(
            f"{path}, line {line} is not a well-formed row ({error}). {_QUOTING}. If quotation "
            "marks are plain text in this file, give it as files:path=FILE,quoted=false, or to "
            "score with --no-quoted."
        ) from error


def _find_header(lines: list[str], separators: str, names: Collection[str]) -> tuple[int, str]:
    """Return the index and separator of the first line with a known column, or of the first."""
    known = set(map(simplified, chain(names, ALL_USUAL_NAMES)))
    candidates = []
    for separator in separators:
        widest, lone = 0, None
        for index, line in enumerate(lines):
            split = next(csv.reader([line[:_HEADER_CHARACTERS]], delimiter=separator))
            cells = [cell for cell in split if cell.strip()]
            hits = sum(simplified(cell[:200].strip(' "')) in known for cell in cells)
            if not cells:
                continue
            # A title may itself be a column's name, such as Content, and then gives up its place.
            place = lone if lone is not None and len(cells) > 1 else index
            # A title is narrower than the header, so a row of data is not taken for one.
            if widest <= 1 or widest < len(cells):
                candidates.append(((hits > 0, -place, hits, len(cells)), index, separator))
            widest, lone = max(widest, len(cells)), index if hits == len(cells) == 1 else None
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _name(cell: str) -> str:
    return cell.removeprefix("\ufeff").strip()


def _checked_header(cells: list[str], where: str) -> list[str]:
    header = list(map(_name, cells))
    for name, count in Counter(header).items():
        if name and count > 1:
            raise UserError(f"{where}: {count} columns are named {name!r}. Rename all but one.")
    return header


def _row(header: list[str], required: int, cells: list[str], where: str) -> DataRow:
    """Make a row, which must have at least `required` cells and none beyond the header's."""
    # Too few cells are refused too: they may be a row that a bare line break has cut in two.
    if any(map(str.strip, cells if len(cells) < required else cells[len(header) :])):
        raise UserError(
            f"{where} does not have the header's {len(header)} cells, but {len(cells)}. "
            f"{_QUOTING}, and remove any line that is not a row."
        )
    return DataRow({name: cell for name, cell in zip(header, cells, strict=False) if name}, where)
