"""Reading Excel workbooks as rows."""

import csv
import io
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from daemon_eval.corpus.fields import DataRow
from daemon_eval.corpus.opening import reading
from daemon_eval.corpus.table import read_table
from daemon_eval.util import limits
from daemon_eval.util.errors import UserError


def read_workbook(path: Path, names: Collection[str]) -> Iterator[DataRow]:
    """Read the one sheet that holds anything, as if it had been saved as CSV."""
    from openpyxl.utils.escape import unescape
    from pandas import read_excel

    try:
        with reading(path), ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        limits.check_expansion(path, path.stat().st_size, unpacked)
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
            sheets = read_excel(
                path, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
            )
    except (BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path} is not a whole .xlsx workbook. Save it again.") from error
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    if len(filled) > 1:
        raise UserError(
            f"{path} has several sheets: {', '.join(map(repr, filled))}. "
            "Save the one to be read in a file of its own."
        )
    table = io.StringIO(newline=None)
    for sheet in filled.values():
        csv.writer(table).writerows(map(unescape, row) for row in sheet.fillna("").to_numpy())
    table.seek(0)
    return read_table(table, path, names, quoted=True)
