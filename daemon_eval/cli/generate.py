"""The command `generate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import daemon_eval
from daemon_eval.cli import flags
from daemon_eval.cli.parsing import TopicCommand
from daemon_eval.corpus.prompts import read_prompts
from daemon_eval.runtime.presets import PLAIN_SAMPLER
from daemon_eval.util.streams import show


@click.command(cls=TopicCommand)
@click.argument("prompts", metavar="[PROMPT]...", nargs=-1)
@flags.option(
    "--prompts",
    "file",
    topic="Data",
    metavar="FILE",
    type=flags.PATH,
    help="A file of prompts or of chats, such as a JSON list of messages.",
)
@flags.decoder(PLAIN_SAMPLER, help="The decoder that writes, such as daemon:fit=mu.json.")
@flags.settings(*flags.GENERATING, *flags.SCORING_MODELS)
@flags.as_json
def generate(
    prompts: Sequence[str] = (), file: str | None = None, as_json: bool = False, **given: Any
) -> None:
    """Continue prompts, and print the continuations.

    Put `--` before a prompt that looks like a flag.

    \b
    Example:
      daemon-eval generate "Our economy is" --decoder daemon:fit=mu.json
    """
    read = read_prompts(Path(file).expanduser(), "utf-8") if file else []
    if not (prompts := [*prompts, *(each for each in read if each.strip())]):
        raise click.UsageError("Give a PROMPT, or a file that holds some as --prompts.")
    texts = daemon_eval.generate(prompts, **given)
    show(json.dumps(texts, ensure_ascii=False) if as_json else "\n\n".join(texts))
