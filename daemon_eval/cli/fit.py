"""Fit DAEMON to human text, and save the fit."""

from argparse import ArgumentParser, Namespace

from daemon_eval.cli import flags
from daemon_eval.util.storage import to_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FILE", required=True, help="where to save the fit")
    parser.add_argument("--decoder", metavar="SPEC", default="daemon", help="(default: daemon)")
    parser.add_argument(
        "--prompts", metavar="FILE", help="in place of --data, if every constraint has a goal"
    )
    flags.add(parser, [*flags.MODEL, *flags.FITTING, "eval-data", "eval-size"])
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")


def main(arguments: Namespace) -> None:
    from daemon_eval.harness.fitting import fit

    saved = fit(arguments.decoder, arguments.prompts, **flags.settings(arguments))
    print(to_json(saved, indent=1) if arguments.json else saved)
