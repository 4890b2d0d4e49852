"""Score decoders against human text."""

from argparse import ArgumentParser, Namespace

from daemon_eval.cli import flags

_EVALUATION = ["eval-data", "eval-size", "decoder", "metric", "seeds", "tune"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "study", metavar="STUDY.toml", nargs="?", help="settings; flags override it"
    )
    flags.add(parser, [*flags.MODEL, *flags.FITTING, *_EVALUATION])
    flags.add_results(parser)


def main(arguments: Namespace) -> None:
    from daemon_eval.harness.running import run
    from daemon_eval.harness.study import study

    settings = flags.settings(arguments)
    flags.show(
        study(arguments.study, **settings) if arguments.study else run(**settings), arguments
    )
