"""List plugins."""

import json
from argparse import ArgumentParser, Namespace

from daemon_eval.cli import flags


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="show what is installed, with options and origin")
    flags.add(listing, ["plugin"])
    listing.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: Namespace) -> None:
    from daemon_eval.registry import Registry
    from daemon_eval.report.catalogue import catalogue, render

    entries = catalogue(Registry(getattr(arguments, "plugins", [])))
    print(json.dumps(entries, indent=1) if arguments.json else render(entries))
