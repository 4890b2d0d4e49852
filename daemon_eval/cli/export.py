"""The command `export`."""

from typing import Any

import click

import daemon_eval
from daemon_eval.cli import flags
from daemon_eval.cli.parsing import TopicCommand
from daemon_eval.util.streams import show


@click.command(cls=TopicCommand)
@click.argument("source", metavar="SPEC|DIR", shell_complete=flags.complete_names("decoder"))
@flags.option(
    "--to",
    topic="Output",
    metavar="ENGINE",
    required=True,
    shell_complete=flags.complete_names("exporter"),
    help="An engine that `plugins list` shows under exporters, such as transformers, vllm, "
    "llama.cpp or ollama.",
)
@flags.option("--row", topic="Decoding", metavar="NAME", help="The row of the run to export.")
@flags.setting(
    "max_new_tokens", default=None, help="A length limit to write. By default there is none."
)
@flags.setting("model", default=None, help="The model that the engine runs, if not the run's.")
@flags.settings("plugins", "system", "template_options")
def export(source: str, **given: Any) -> None:
    """Print a decoder as the settings of an inference engine.

    Give a decoder's SPEC, or the --out of a run to take the row that its verdict recommends.

    \b
    Example:
      daemon-eval export sample:temperature=0.7,min-p=0.1 --to vllm
      daemon-eval export my-run --to transformers > generation_config.json
    """
    show(daemon_eval.export(source, **given).rstrip("\n"))
