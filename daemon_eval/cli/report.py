"""Merge stored runs, as a table, a page, Markdown, LaTeX or CSV."""

from argparse import ArgumentParser, Namespace

from daemon_eval.util.streams import show


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", help="a run's or a study's --out")
    parser.add_argument(
        "--format",
        choices=["text", "html", "markdown", "latex", "csv"],
        help="(default: by the extension of --out, or else text)",
    )
    parser.add_argument("--out", metavar="FILE", help="write here, not to stdout")
    parser.add_argument("--texts", action="store_true", help="export the texts, not the table")


def main(arguments: Namespace) -> None:
    from daemon_eval.reporting.writing import report

    content = report(arguments.folders, arguments.format, arguments.out, arguments.texts)
    if arguments.out is None:
        show(content.rstrip())
