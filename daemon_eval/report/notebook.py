"""Tables for a notebook."""

from html import escape

from daemon_eval.harness.results import Results
from daemon_eval.report.layout import Block, blocks


def render(results: Results) -> str:
    return "".join(_table(block) for block in reversed(blocks(results)))


def _table(block: Block) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in block.headings)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in block.rows)
    notes = "<br>".join(map(escape, block.notes))
    return (
        f"<p><b>{escape(block.title)}</b></p><table><thead><tr>{head}</tr></thead>"
        f"<tbody>{body}</tbody></table><p><small>{notes}</small></p>"
    )


def _cell(cell: str) -> str:
    figure, _, interval = escape(cell).partition("\n")
    return f"<td>{figure}<br><small>{interval}</small></td>" if interval else f"<td>{figure}</td>"
