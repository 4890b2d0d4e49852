"""Reading a file of prompts that have no references."""

from pathlib import Path

from daemon_eval.corpus.fields import columns_of, usual_field
from daemon_eval.corpus.opening import format_of, lines_of, open_text
from daemon_eval.corpus.rows import ROW_FORMATS, read_rows
from daemon_eval.util.errors import UserError


def read_prompts(path: Path, encoding: str) -> list[str]:
    """Return a table's prompt column, or each line of a text file."""
    if format_of(path) not in ROW_FORMATS:
        with open_text(path, encoding) as file:
            return [line.removesuffix("\n") for line in lines_of(file, path)]
    prompts, field = [], None
    for row in read_rows(path, encoding):
        if field is None and not row.is_blank:
            field = usual_field(row, "prompt") or usual_field(row, "text")
            if field is None:
                raise UserError(f"{row.where} has no column named prompt. {columns_of(row)}")
        prompts.append(field.text(row) if field else "")
    return prompts
