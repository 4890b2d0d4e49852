"""Score decoders against human text."""

from argparse import ArgumentParser, Namespace

from daemon_eval.cli import flags
from daemon_eval.util.storage import to_json
from daemon_eval.util.streams import show

_EVALUATION = ["eval-data", "eval-size", "decoder", "metric", "seeds", "tune"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "study", metavar="STUDY.toml", nargs="?", help="settings; flags override it"
    )
    flags.add(parser, [*flags.MODEL, *flags.FITTING, *_EVALUATION])
    flags.add_results(parser)
    parser.add_argument(
        "--prepare", action="store_true", help="only check and download, to run with no network"
    )


def main(arguments: Namespace) -> None:
    from daemon_eval.harness.failures import DecodersFailed
    from daemon_eval.harness.preparing import prepare
    from daemon_eval.harness.running import run
    from daemon_eval.harness.study import study

    settings = flags.settings(arguments)
    if arguments.prepare:
        models = prepare(arguments.study, **settings)
        ready = f"Ready to run with no network. Models in the cache: {', '.join(models) or 'none'}."
        show(to_json({"models": models}) if arguments.json else ready)
        return
    try:
        results = study(arguments.study, **settings) if arguments.study else run(**settings)
    except DecodersFailed as error:
        flags.show(error.results, arguments)
        raise
    flags.show(results, arguments)
