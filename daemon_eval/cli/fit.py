"""The command `fit`."""

from typing import Any

import click

import daemon_eval
from daemon_eval.cli import flags
from daemon_eval.cli.parsing import TopicCommand
from daemon_eval.runtime.presets import FITTED_DECODER
from daemon_eval.util.storage import to_json


@click.command(cls=TopicCommand)
@flags.settings(*flags.FITTING)
@flags.decoder(FITTED_DECODER, help="The decoder to fit.")
@flags.option(
    "--prompts",
    topic="Data",
    metavar="FILE",
    type=flags.PATH,
    help="Prompts to use in place of --data, if every constraint has a goal.",
)
@flags.setting("out", metavar="FILE", required=True, help="The file to save the fit in.")
@flags.as_json
def fit(as_json: bool = False, **given: Any) -> None:
    """Fit DAEMON to human text, and save the fit.

    \b
    Example:
      daemon-eval fit --model gpt2 --data my-texts.jsonl --out mu.json
    """
    saved = daemon_eval.fit(**given)
    print(to_json(saved, indent=1) if as_json else saved)
