"""lm-eval's own command line, with our tasks and our model. `lm-eval path` finds the tasks."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from daemon_eval.lm_eval import TASKS
from daemon_eval.util.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    """It has none of its own."""


def main(arguments: Namespace) -> None:
    if arguments.words == ["path"]:
        print(TASKS)
        return
    if find_spec("lm_eval") is None:
        raise UserError("This needs lm-eval. In a clone, run: pip install '.[lm-eval]'")
    from daemon_eval.lm_eval.command import run_lm_eval

    run_lm_eval(arguments.words)
