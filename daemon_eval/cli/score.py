"""Score texts that were made elsewhere."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace

from daemon_eval.cli import flags

_FIELDS = {
    "prompt": "holds the prompt",
    "reference": "holds the human continuation",
    "text": "holds the generated text",
    "document": "says which rows share a source",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="a table, lm-eval's samples, or a run's folder"
    )
    for name, text in _FIELDS.items():
        parser.add_argument(f"--{name}-field", metavar="F", help=f"the column or path that {text}")
    parser.add_argument("--by", metavar="COLUMN", help="give each value of this column a row")
    parser.add_argument(
        "--echo",
        action=BooleanOptionalAction,
        help="whether each text starts with a copy of its prompt (default: as the texts show)",
    )
    parser.add_argument(
        "--no-quoted",
        dest="quoted",
        action="store_false",
        help="quotation marks in a csv or tsv file are plain text",
    )
    parser.add_argument(
        "--max-new-tokens",
        type=int,
        metavar="N",
        default=SUPPRESS,
        help="cut texts and references to this (default: texts are read whole)",
    )
    shared = ["encoding", "backend", "metric", "plugin", "progress"]
    flags.add(parser, [*shared, *flags.CHAT, *flags.JUDGES, *flags.WORKERS])
    flags.add_results(parser)


def main(arguments: Namespace) -> None:
    from daemon_eval.harness.scoring import score_files

    results = score_files(
        arguments.files,
        arguments.prompt_field,
        arguments.reference_field,
        arguments.text_field,
        arguments.document_field,
        arguments.quoted,
        arguments.by,
        arguments.echo,
        **flags.settings(arguments),
    )
    flags.show(results, arguments)
