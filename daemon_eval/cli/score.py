"""The command `score`."""

from functools import partial
from typing import Any

import click

import daemon_eval
from daemon_eval.cli import flags
from daemon_eval.cli.output import show_results
from daemon_eval.cli.parsing import TopicCommand

_reading = partial(flags.option, topic="Data")
_field = partial(_reading, metavar="F")


@click.command(cls=TopicCommand)
@click.argument("files", metavar="FILE...", type=flags.PATH, nargs=-1, required=True)
@_field("--prompt-field", help="The column or path that holds the prompt.")
@_field("--reference-field", help="The column or path that holds the human continuation.")
@_field("--text-field", help="The column or path that holds the generated text.")
@_field("--document-field", help="The column or path that says which rows share a source.")
@_reading("--by", metavar="COLUMN", help="Give each value of this column a row.")
@_reading(
    "--echo/--no-echo",
    help="Whether each text starts with a copy of its prompt. By default the texts decide.",
)
@_reading(
    "--no-quoted",
    "quoted",
    flag_value=False,
    help="Read the quotation marks in a csv or tsv file as plain text.",
)
@flags.setting(
    "max_new_tokens",
    topic="Data",
    show_default=False,
    help="Cut texts and references to this length. By default texts are read whole.",
)
@flags.settings("plugins", "backend", "where", "encoding", *flags.CHAT, "metrics")
@flags.settings(*flags.SCORING_MODELS, "featurisers", *flags.WORKERS, "out", "progress")
@flags.as_json
def score(as_json: bool = False, **given: Any) -> None:
    """Score texts that were made elsewhere.

    Each FILE is a table, lm-eval's samples, or a run's folder.

    \b
    Example:
      daemon-eval score old.jsonl new.jsonl --text-field output
    """
    show_results(daemon_eval.score_files(**given), as_json)
