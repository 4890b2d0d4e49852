"""The command `report`."""

from typing import Any

import click

import daemon_eval
from daemon_eval.cli import flags
from daemon_eval.cli.parsing import TopicCommand
from daemon_eval.util.streams import show


@click.command(cls=TopicCommand)
@click.argument("runs", metavar="DIR...", type=flags.PATH, nargs=-1, required=True)
@flags.option(
    "--format",
    topic="Output",
    metavar="SPEC",
    shell_complete=flags.complete_names("reporter"),
    help="A format that `plugins list` shows under reporters, such as text, html, markdown, latex "
    "or csv. By default the extension of --out decides, or else it is text.",
)
@flags.setting("out", metavar="FILE", help="Write the report to this file, and not to stdout.")
@flags.option("--texts", topic="Output", is_flag=True, help="Export the texts, and not the table.")
@flags.setting("plugins")
def report(**given: Any) -> None:
    """Merge stored runs, as a table, a page, Markdown, LaTeX or CSV.

    Each DIR is the --out of a run or of a study.

    \b
    Example:
      daemon-eval report my-run other-run --out table.tex
    """
    content = daemon_eval.report(**given)
    if "out" not in given:
        show(content.rstrip())
