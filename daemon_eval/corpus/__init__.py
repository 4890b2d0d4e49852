"""Readers that turn files into rows, and rows into documents or pairs, for corpus plugins."""

from daemon_eval.corpus.fields import DataRow
from daemon_eval.corpus.layout import Layout
from daemon_eval.corpus.opening import format_of, lines_of, open_text, wrong_encoding
from daemon_eval.corpus.rows import ROW_FORMATS, read_rows

__all__ = [
    "ROW_FORMATS",
    "DataRow",
    "Layout",
    "format_of",
    "lines_of",
    "open_text",
    "read_rows",
    "wrong_encoding",
]
