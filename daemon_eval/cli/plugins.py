"""The command `plugins`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from daemon_eval.cli import flags
from daemon_eval.cli.parsing import TopicGroup
from daemon_eval.reporting.catalogue import catalogue, render
from daemon_eval.runtime.registry import Registry
from daemon_eval.util.streams import show

_KINDS = ["metric", "decoder", "backend", "reporter"]


@click.group(cls=TopicGroup)
def plugins() -> None:
    """List, start and check plugins.

    \b
    Example:
      daemon-eval plugins list
    """


@plugins.command("list")
@flags.setting("plugins")
@flags.as_json
def list_plugins(plugins: Sequence[str] = (), as_json: bool = False) -> None:
    """Show what is installed, with its options and its origin.

    \b
    Example:
      daemon-eval plugins list --plugin my_metric.py
    """
    entries = catalogue(Registry(plugins))
    show(json.dumps(entries, indent=1) if as_json else render(entries))


@plugins.command()
@click.argument("folder", metavar="NAME", type=Path)
@flags.option(
    "--kind",
    topic="Plugin",
    type=click.Choice(_KINDS),
    help=f"What the plugin offers. By default it is a {_KINDS[0]}.",
)
def new(folder: Path, kind: str = _KINDS[0]) -> None:
    """Write an installable package with a plugin and its test.

    \b
    Example:
      daemon-eval plugins new word-length --kind metric
    """
    from daemon_eval.authoring.scaffold import new_plugin

    show(new_plugin(folder, kind))


@plugins.command()
@click.argument(
    "specs", metavar="[SPEC]...", nargs=-1, shell_complete=flags.complete_names(*_KINDS)
)
@flags.settings("plugins", "model", "encoder")
def check(specs: Sequence[str] = (), **settings: Any) -> None:
    """Run the conformance checks.

    With no SPEC, check what the --plugin files offer, or else everything that is installed. The
    exit status is 1 if a check fails.

    \b
    Example:
      daemon-eval plugins check --plugin my_metric.py
    """
    from daemon_eval.authoring.conformance import check_plugins

    failed = False
    for outcome in check_plugins(specs, **settings):
        show(outcome)
        failed |= outcome.verdict == "FAILED"
    click.get_current_context().exit(int(failed))
