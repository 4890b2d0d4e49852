"""Score decoders against human text."""

from argparse import ArgumentParser, Namespace

from daemon_eval.cli import flags


def add_arguments(parser: ArgumentParser) -> None:
    flags.add(parser, [*flags.MODEL, *flags.FITTING, "eval-data", "eval-size", "decoder", "metric"])
    flags.add_results(parser)


def main(arguments: Namespace) -> None:
    from daemon_eval.harness.commands import run

    flags.show(run(**flags.settings(arguments)), arguments)
