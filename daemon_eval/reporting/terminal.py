"""Tables are drawn for a terminal with rich."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from io import StringIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from daemon_eval.reporting.blocks import Block, blocks, fit_block
from daemon_eval.results.results import Results
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.util.streams import printable


def render(results: Results, colour: bool = False) -> str:
    """Return all the tables of a run as text."""
    return draw(blocks(results), colour)


def render_fit(saved: SavedFit, colour: bool = False) -> str:
    """Return the table of a fit as text."""
    return draw([fit_block(saved)], colour)


def draw(parts: Sequence[Block], colour: bool) -> str:
    """Return the blocks as text that fits the terminal's width."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 160
    page = StringIO()
    console = Console(file=page, width=width, force_terminal=colour, force_jupyter=False)
    for block in parts:
        console.print(Text(printable(block.title), "bold"))
        for columns in _column_groups(block, width) if block.rows else ():
            table = Table(
                box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False
            )
            table.add_column(max_width=width // 3, overflow="fold")
            for column in columns:
                heading = Text(printable(block.headings[column]))
                table.add_column(heading, justify="right", max_width=width // 3, overflow="fold")
            for row in block.rows:
                table.add_row(*(_styled(row[column]) for column in [0, *columns]))
            console.print(table)
        for note in block.notes:
            console.print(Text(printable(note), "dim"), soft_wrap=not sys.stdout.isatty())
        console.print()
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines()).rstrip()


def _column_groups(block: Block, width: int) -> Iterator[list[int]]:
    """Yield the columns in groups that fit, since a squeezed table would cut figures short."""
    sizes = [
        min(width // 3, max(cell_len(line) for cell in cells for line in cell.split("\n"))) + 2
        for cells in zip(block.headings, *block.rows, strict=True)
    ]
    page: list[int] = []
    for column in range(1, len(sizes)):
        if page and sum(sizes[each] for each in [0, *page, column]) - 2 > width:
            yield page
            page = []
        page.append(column)
    yield page


def _styled(cell: str) -> Text:
    figure, newline, interval = printable(cell).partition("\n")
    return Text.assemble(figure, newline, (interval, "dim"))
