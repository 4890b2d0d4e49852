"""Continue prompts, and print the continuations."""

import json
from argparse import ArgumentParser, Namespace

from daemon_eval.cli import flags
from daemon_eval.util.streams import show


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("prompts", metavar="PROMPT", nargs="+")
    parser.add_argument(
        "--decoder", metavar="SPEC", default="sample", help="such as daemon:fit=mu.json"
    )
    flags.add(parser, [*flags.MODEL, *flags.JUDGES])
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def main(arguments: Namespace) -> None:
    from daemon_eval.harness.generating import generate

    texts = generate(list(arguments.prompts), arguments.decoder, **flags.settings(arguments))
    page = json.dumps(texts, ensure_ascii=False) if arguments.json else "\n\n".join(texts)
    show(page)
