"""Tables are drawn for a terminal with rich."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import zip_longest

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from daemon_eval.reporting.blocks import Block, metric_blocks
from daemon_eval.reporting.run_tables import fit_block, supporting_blocks
from daemon_eval.results.results import Results
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.util.streams import printable

_WIDTH = 100  # This is the width of redirected output, and the most that prose takes anywhere.
_GAP = 2  # The spaces before each column.


def render(results: Results, colour: bool = False) -> str:
    """Return all the tables of a run as text. The verdict is last, where it stays in view."""
    verdict = results.verdict.text if results.verdict else ""
    return draw([*supporting_blocks(results), *metric_blocks(results)], colour, verdict)


def render_fit(saved: SavedFit, colour: bool = False) -> str:
    """Return the table of a fit as text."""
    return draw([fit_block(saved)], colour)


def draw(parts: Sequence[Block], colour: bool, verdict: str = "") -> str:
    """Return the blocks, and then any verdict, as text that fits the terminal's width."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH
    page = StringIO()
    console = Console(file=page, width=width, force_terminal=colour, force_jupyter=False)

    def say(text: str, style: str = "") -> None:
        prose = min(width, _WIDTH)
        # A signature has no spaces to wrap at.
        lines = (x if " " in x else _folded(x, prose) for x in printable(text).split("\n"))
        console.print(Text("\n".join(lines), style), width=prose)

    for block in parts:
        if block.title:
            say(block.title, "bold")
        for at, table in enumerate(_tables(block, width) if block.rows else ()):
            console.line(at > 0)
            console.print(table)
        for note in block.notes:
            say(note, "dim")
        console.line()
    if verdict:
        say("Verdict", "bold")
        say(verdict)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines()).rstrip()


def _tables(block: Block, width: int) -> Iterator[Table]:
    """Yield the block in as many tables as it takes, since a squeezed one would cut figures."""
    names, *columns = (
        list(map(printable, cells)) for cells in zip(block.headings, *block.rows, strict=True)
    )
    sizes = [min(width // 3, _widest(cells)) + _GAP for cells in columns]
    # Long names give up some of their width before the columns are parted.
    most = max(width // 4, width - sum(sizes))
    names = [_folded(name, most) for name in names]
    for_names = min(most, _widest(names))
    for group in _even_groups(sizes, width - for_names):
        headings, *rows = zip(names, *(columns[at] for at in group), strict=True)
        corner, *tops = map(_styled, _top_aligned(headings))
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
        table.add_column(corner, max_width=for_names, overflow="fold")
        for top in tops:
            table.add_column(top, justify="right", max_width=width // 3, overflow="fold")
        for name, *cells in rows:
            table.add_row(Text(name), *map(_styled, cells))
        yield table


def _widest(cells: Sequence[str]) -> int:
    return max(cell_len(line) for cell in cells for line in cell.split("\n"))


def _top_aligned(headings: Sequence[str]) -> list[str]:
    """Give the headings the same number of lines, less any that labels nothing in this table."""
    first, *others = zip_longest(*(heading.split("\n") for heading in headings), fillvalue="")
    kept = [first, *(line for line in others if any(line[1:]))]
    return list(map("\n".join, zip(*kept, strict=True)))


def _even_groups(sizes: Sequence[int], room: int) -> list[list[int]]:
    """Part the columns into the fewest groups that fit, with no group wider than it need be."""

    def groups(limit: int) -> list[list[int]]:
        found: list[list[int]] = [[]]
        for column, size in enumerate(sizes):
            if found[-1] and size + sum(sizes[each] for each in found[-1]) > limit:
                found.append([])
            found[-1].append(column)
        return found

    return min(map(groups, range(room + 1)), key=len)


def _folded(name: str, width: int) -> str:
    """Break a long name after its punctuation, so that each option stays whole."""
    lines = [""]
    for piece in re.split(r"(?<=[,:|/ \n])", name):
        if lines[-1] and _widest([lines[-1] + piece.rstrip()]) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def _styled(cell: str) -> Text:
    figure, newline, interval = cell.partition("\n")
    return Text.assemble(figure, newline, (interval, "dim"))
