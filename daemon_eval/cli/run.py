"""The command `run`."""

from typing import Any

import click

import daemon_eval
from daemon_eval.cli import flags
from daemon_eval.cli.output import show_results
from daemon_eval.cli.parsing import TopicCommand
from daemon_eval.util.storage import to_json
from daemon_eval.util.streams import show


@click.command(cls=TopicCommand)
@click.argument("study", metavar="[STUDY.toml]", type=flags.PATH, required=False)
@flags.settings(
    *flags.FITTING, "decoders", "metrics", "seeds", "tune", "answers", "featurisers", "out"
)
@flags.as_json
@flags.option(
    "--prepare",
    topic="Setup",
    is_flag=True,
    help="Only check the run and download for it, so that it can run with no network.",
)
def run(
    study: str | None = None, as_json: bool = False, prepare: bool = False, **settings: Any
) -> None:
    """Score decoders against human text.

    A study file holds settings, and flags override it.

    \b
    Example:
      daemon-eval run --model gpt2 --data my-texts.jsonl --out my-run \\
        --decoder nucleus:p=0.9 --decoder daemon
    """
    if prepare:
        models = daemon_eval.prepare(study, **settings)
        ready = f"Ready to run with no network. Models in the cache: {', '.join(models) or 'none'}."
        show(to_json({"models": models}) if as_json else ready)
        return
    try:
        results = daemon_eval.study(study, **settings) if study else daemon_eval.run(**settings)
    except daemon_eval.DecodersFailed as error:
        show_results(error.results, as_json)
        raise
    show_results(results, as_json)
