"""The `daemon-eval` command. Each subcommand imports what it needs only when it runs."""

import os
import sys
import warnings
from collections.abc import Sequence
from io import StringIO

import click
from click.shell_completion import shell_complete

from daemon_eval.cli.commands import load_commands
from daemon_eval.util.errors import UserError
from daemon_eval.util.streams import configure_stdout, printable

_COMPLETE = "_DAEMON_EVAL_COMPLETE"
_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Without huge pages, torch's large tensors are faulted in afresh at each step.
    "THP_MEM_ALLOC_ENABLE": "1",
    # By default OpenMP's threads spin for so long that one other busy process slows a run sixfold.
    "GOMP_SPINCOUNT": "20000",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, which is by default the process's own, and return its exit status."""
    configure_stdout()
    _configure_warnings()
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Click's own `main` would give a closed pipe status 1, and take any EOFError for Ctrl-C.
    try:
        commands = load_commands()
        if instruction := os.environ.get(_COMPLETE):
            return shell_complete(commands, {}, "daemon-eval", _COMPLETE, instruction)
        words = list(sys.argv[1:] if arguments is None else arguments)
        with commands.make_context("daemon-eval", words) as context:
            commands.invoke(context)
        return 0
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show(message := StringIO())
        print(printable(message.getvalue()), end="", file=sys.stderr)
        return error.exit_code
    except click.Abort:  # A plugin's command may ask a question, which the user can decline.
        print("Aborted.", file=sys.stderr)
        return 1
    except UserError as error:
        if os.environ.get("DAEMON_EVAL_TRACEBACK"):
            raise
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader has gone, as `head` does, and Python would flush stdout again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("\nStopped. A run with --out goes on from here when given again.", file=sys.stderr)
        return 130


def _configure_warnings() -> None:
    """Print warnings plainly. Those about a plugin come once, though a run loads it again."""
    shown: set[str] = set()

    def format_warning(message: Warning | str, *_: object, **__: object) -> str:
        text = str(message)
        if text.startswith("The plugin ") and text in shown:
            return ""
        shown.add(text)
        return printable(f"warning: {text}\n")

    warnings.formatwarning = format_warning
