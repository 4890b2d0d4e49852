"""The command `lm-eval`."""

from importlib.util import find_spec

import click

from daemon_eval.lm_eval import TASKS
from daemon_eval.util.errors import UserError


class PassThroughCommand(click.Command):
    """A command that reads none of its words as flags, not even `--help`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, ["--", *args])


@click.command("lm-eval", cls=PassThroughCommand, add_help_option=False)
@click.argument("words", nargs=-1)
def lm_eval(words: tuple[str, ...]) -> None:
    """Run lm-eval with our tasks and our model (`lm-eval path` finds the tasks)."""
    if words == ("path",):
        print(TASKS)
        return
    if find_spec("lm_eval") is None:
        raise UserError("This needs lm-eval. In a clone, run: pip install '.[lm-eval]'")
    from daemon_eval.lm_eval.command import run_lm_eval

    run_lm_eval(words)
