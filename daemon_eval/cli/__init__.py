"""The `daemon-eval` command. Each subcommand imports what it needs only when it runs."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from daemon_eval.cli import fit, generate, human, lm_eval, plugins, report, run, score, tune
from daemon_eval.util.errors import UserError
from daemon_eval.util.streams import configure_stdout, printable

_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Huge pages for torch's large tensors, which are otherwise faulted in afresh at each step.
    "THP_MEM_ALLOC_ENABLE": "1",
    # By default OpenMP's threads spin for so long that one other busy process slows a run sixfold.
    "GOMP_SPINCOUNT": "20000",
}


def main(arguments: Sequence[str] | None = None) -> int:
    configure_stdout()
    parser = argparse.ArgumentParser(
        prog="daemon-eval",
        description="DAEMON decoding, and a harness that scores any decoder against human text.",
        epilog="A SPEC is `name` or `name:key=value,key=value`. `plugins list` shows them all.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, score, fit, generate, tune, report, human, plugins, lm_eval):
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(main=module.main)
        module.add_arguments(command)
    words = list(sys.argv[1:] if arguments is None else arguments)
    # All that follows lm-eval is its own, flags and --help included.
    parsed = parser.parse_args(words[:1] if words[:1] == ["lm-eval"] else words)
    parsed.words = words[1:]

    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if getattr(parsed, "progress", None) is False:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # transformers' too
    warnings.formatwarning = lambda message, *_, **__: printable(f"warning: {message}\n")
    try:
        return int(parsed.main(parsed) or 0)
    except UserError as error:
        if os.environ.get("DAEMON_EVAL_TRACEBACK"):
            raise
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    except BrokenPipeError:  # as under `| head`; Python would flush stdout again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("\nStopped. A run with --out goes on from here when given again.", file=sys.stderr)
        return 130
