"""The built-in commands, which are registered as any plugin's are, and the group that holds all."""

import click

from daemon_eval.api.hookspecs import Register, hookimpl
from daemon_eval.cli import export, fit, generate, human, lm_eval, plugins, report, run, score, tune
from daemon_eval.cli.parsing import TopicGroup
from daemon_eval.runtime.registry import Registry
from daemon_eval.util.errors import UserError

_TOPICS: dict[str, list[click.Command]] = {
    "Compare decoders": [run.run, score.score, report.report, export.export],
    "Fit, generate and train": [fit.fit, generate.generate, tune.tune],
    "Ask people": [human.human],
    "Extend and integrate": [plugins.plugins, lm_eval.lm_eval],
}
_HELP = """DAEMON decoding, and a harness that scores any decoder against human text.

A SPEC is `name` or `name:key=value,key=value`. `plugins list` shows them all.

\b
Examples:
  daemon-eval run --decoder greedy --decoder nucleus:p=0.9 --out my-run
  daemon-eval lm-eval run --model hf --model_args pretrained=gpt2 \\
    --tasks daemon_sotu
"""


@hookimpl
def register_commands(register: Register) -> None:
    for commands in _TOPICS.values():
        for command in commands:
            register(str(command.name), command)


def load_commands() -> click.Group:
    """Return the top command, which has a subcommand for each that an installed plugin offers."""
    group = TopicGroup(help=_HELP, context_settings={"help_option_names": ["-h", "--help"]})
    group.topics = {topic: [] for topic in _TOPICS}
    built_in = {command: topic for topic, commands in _TOPICS.items() for command in commands}
    for name, entry in Registry().entries["command"].items():
        if not isinstance(entry.target, click.Command):
            raise UserError(
                f"The command {name!r} from {entry.origin} is {entry.target!r}. "
                "Register a click command or group."
            )
        group.add_command(entry.target, name)
        topic = built_in.get(entry.target, f"From the plugin {entry.origin}")
        group.topics.setdefault(topic, []).append(name)
    return click.version_option(package_name="daemon-eval", message="%(prog)s %(version)s")(group)
