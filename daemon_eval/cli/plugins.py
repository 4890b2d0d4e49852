"""List, start and check plugins."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from daemon_eval.cli import flags
from daemon_eval.runtime.registry import Registry
from daemon_eval.util.streams import show


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show what is installed, with options and origin")
    flags.add(listing, ["plugin"])
    listing.add_argument("--json", action="store_true", help="print JSON")
    listing.set_defaults(action=_list)

    new = actions.add_parser("new", help="write an installable package with a plugin and its test")
    new.add_argument("folder", metavar="NAME", type=Path)
    new.add_argument("--kind", choices=["metric", "decoder", "backend"], default="metric")
    new.set_defaults(action=_new)

    check = actions.add_parser("check", help="run the conformance checks")
    check.add_argument(
        "specs", metavar="SPEC", nargs="*", help="(default: all in --plugin, or else all installed)"
    )
    flags.add(check, ["plugin", "model", "encoder"])
    check.set_defaults(action=_check)


def main(arguments: Namespace) -> int:
    return int(arguments.action(arguments))


def _list(arguments: Namespace) -> int:
    from daemon_eval.reporting.catalogue import catalogue, render

    entries = catalogue(Registry(getattr(arguments, "plugins", [])))
    show(json.dumps(entries, indent=1) if arguments.json else render(entries))
    return 0


def _new(arguments: Namespace) -> int:
    from daemon_eval.authoring.scaffold import new_plugin

    show(new_plugin(arguments.folder, arguments.kind))
    return 0


def _check(arguments: Namespace) -> int:
    from daemon_eval.authoring.conformance import check_plugins

    failed = False
    for outcome in check_plugins(arguments.specs, **flags.settings(arguments)):
        show(outcome)
        failed |= outcome.verdict == "FAILED"
    return int(failed)
