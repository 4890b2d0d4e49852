"""The built-in report formats are registered here, as any plugin's would be."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from daemon_eval.api.hookspecs import Register, hookimpl
from daemon_eval.api.reporter import Reporter
from daemon_eval.util.errors import UserError

# Every command loads this module, so each format imports its libraries only when it is used.
if TYPE_CHECKING:
    from daemon_eval.results.results import Results


class Terminal(Reporter):
    """The tables that a run prints."""

    extension = "txt"

    def render(self, tables: Sequence[Results], texts: bool) -> str:
        from daemon_eval.reporting.terminal import render

        if texts:
            raise UserError("--texts needs another --format, such as markdown, latex or csv.")
        return "\n\n".join(map(render, tables))


class Html(Reporter):
    """One page with the tables, the charts and the texts, which needs no network."""

    def render(self, tables: Sequence[Results], texts: bool) -> str:
        from daemon_eval.reporting.page import render

        return render(tables)


class Markdown(Reporter):
    """The main table, or the texts, in GitHub's Markdown."""

    extension = "md"

    def render(self, tables: Sequence[Results], texts: bool) -> str:
        from daemon_eval.reporting.exports import markdown

        return markdown(tables, texts)


class Latex(Reporter):
    """The main table, or the texts, for LaTeX with booktabs."""

    extension = "tex"

    def render(self, tables: Sequence[Results], texts: bool) -> str:
        from daemon_eval.reporting.exports import latex

        return latex(tables, texts)


class Csv(Reporter):
    """A record for each figure, or for each text, at full precision."""

    def render(self, tables: Sequence[Results], texts: bool) -> str:
        from daemon_eval.reporting.exports import spreadsheet

        return spreadsheet(tables, texts)


@hookimpl
def register_reporters(register: Register) -> None:
    register("text", Terminal)
    register("html", Html)
    register("markdown", Markdown)
    register("latex", Latex)
    register("csv", Csv)
