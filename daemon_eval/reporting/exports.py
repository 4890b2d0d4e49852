"""These exports escape every name and text, so that none is read as markup or as a formula."""

import csv
import re
from collections.abc import Callable, Sequence
from io import StringIO

from daemon_eval.reporting.blocks import Block, metric_block
from daemon_eval.results.results import Results, Row
from daemon_eval.util.streams import printable

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "`": r"\textasciigrave{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "Δ": r"$\Delta$",
    "μ": r"$\mu$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"\dag{}",
    "–": "--",
    "\n": " ",
}


def _blocks(table: Results, texts: bool) -> list[Block]:
    if not texts:
        return [metric_block(table)]
    keys = ["row", "prompt", "text"]
    blocks = [Block("Texts", keys, [[text[key] for key in keys] for text in table.texts])]
    if replies := [[reply[key] for key in [*keys, "reference"]] for reply in table.answers]:
        blocks.append(Block("Replies to the questions", [*keys, "answer"], replies))
    return blocks


def _cells(row: Sequence[str], texts: bool, escape: Callable[[str], str]) -> list[str]:
    """Escape a row's cells, and put each interval in brackets on its figure's line."""
    figures = [cell if texts else re.sub(r"\n(.+)", r" (\1)", cell) for cell in row[1:]]
    return [escape(printable(cell)) for cell in [row[0], *figures]]


def markdown(tables: Sequence[Results], texts: bool) -> str:
    """Write the main tables, or else the texts, in GitHub's Markdown."""

    def escape(text: str) -> str:
        return re.sub(r"([\\`*_{}\[\]<>|&~$#!@])", r"\\\1", text).replace("\n", "<br>")

    lines = []
    for block in (block for table in tables for block in _blocks(table, texts)):
        alignment = ["---", *["---" if texts else "---:"] * (len(block.headings) - 1)]
        rows = [_cells(row, texts, escape) for row in [block.headings, *block.rows]]
        lines += [f"**{escape(printable(block.title))}**", ""]
        lines += [f"| {' | '.join(row)} |" for row in [rows[0], alignment, *rows[1:]]]
        lines += ["", *(f"- {escape(printable(note))}" for note in block.notes), ""]
    return "\n".join(lines)


def latex(tables: Sequence[Results], texts: bool) -> str:
    """Write the main tables, or else the texts, as LaTeX tables."""

    def escape(text: str) -> str:
        # Empty braces break up ligatures, and keep a first [ or * from being an option of \\.
        parts = re.split(r"(?<=([-',]))(?=\1)|^(?=[\[*])", text)[::2]
        return "{}".join(part.translate(str.maketrans(_LATEX)) for part in parts)

    kind = "longtable" if texts else "tabular"
    lines = [rf"% Needs \usepackage{{booktabs{',longtable' * texts}}}"]
    for table in tables:
        for block in _blocks(table, texts):
            count = len(block.headings) - 1
            columns = (rf"p{{{0.8 / count:.2g}\linewidth}}" if texts else "r") * count
            head, *rows = (
                " & ".join(_cells(r, texts, escape)) + r" \\" for r in [block.headings, *block.rows]
            )
            comments = printable("\n".join([block.title, *block.notes])).splitlines()
            lines += [f"% {line}" for line in comments]
            lines += [rf"\begin{{{kind}}}{{l{columns}}}", r"\toprule", head, r"\midrule", *rows]
            lines += [r"\bottomrule", rf"\end{{{kind}}}", ""]
        if table.verdict and not texts:
            lines += [escape(printable(table.verdict.text)), ""]
    return "\n".join(lines)


def spreadsheet(tables: Sequence[Results], texts: bool) -> str:
    """Write CSV with a record for each figure, or for each text, at full precision."""
    of_text = ["seed", "example", "prompt", "text"]
    # A reply to a question is told from the other texts by its answer.
    of_text += ["answer"] * any(table.answers for table in tables)
    of_figure = ["metric", "value", "low", "high", "standing", "fitted", "signature"]
    records: list[list[object]] = [["model", "data", "row", *(of_text if texts else of_figure)]]
    for table in tables:
        data = table.settings.get("eval_data") or table.settings.get("data")
        written = [*table.texts, *({**t, "answer": t["reference"]} for t in table.answers)]
        for row in table.rows:
            if texts:
                own = [[t.get(key) for key in of_text] for t in written if t["row"] == row.name]
            else:
                own = [_figure(table, row, name) for name in row.metrics]
            records += [[row.model, data, row.name, *cells] for cells in own]
    page = StringIO()
    csv.writer(page, lineterminator="\r\n").writerows(
        map(_escape_formula, record) for record in records
    )
    return page.getvalue()


def _figure(table: Results, row: Row, name: str) -> list[object]:
    figure, marks = row.metrics[name], (row.standings.get(name), name in row.fitted)
    return [name, figure.value, figure.low, figure.high, *marks, table.columns[name]["signature"]]


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
