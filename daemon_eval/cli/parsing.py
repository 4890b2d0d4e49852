"""What our commands add to click: help by topic, a few spellings, and no defaults passed on."""

import re
from itertools import takewhile
from typing import Any

import click
from click.core import ParameterSource

from daemon_eval.util.streams import printable

_FLAG = re.compile(r"-[A-Za-z][\w-]*|--[A-Za-z][\w-]*(=.*)?", re.DOTALL)


class Flag(click.Option):
    """An option that `--help` lists under a topic.

    Args:
        topic: The heading to list it under.
        variadic: Whether it takes every value up to the next flag, as in `--judgments A B`.
    """

    def __init__(self, *names: Any, topic: str, variadic: bool = False, **options: Any) -> None:
        super().__init__(*names, **options)
        self.topic, self.variadic = topic, variadic


class TopicCommand(click.Command):
    """A command that lists its flags by topic, and whose function gets only what the user gave.

    A default that was passed on would override a preset, a study file or a saved fit.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, self._spelled_for_click(ctx, args))
        ctx.params = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
        }
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        topics: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                topics.setdefault(getattr(option, "topic", "Help"), []).append(row)
        _write_topics(formatter, topics)

    def _spelled_for_click(self, context: click.Context, arguments: list[str]) -> list[str]:
        """Join each flag to its value, and put the other words after `--`.

        Click alone would take `--out --json` to name a folder, refuse a prompt such as "- Milk",
        and read only one of a variadic flag's values.
        """
        valued = {p.opts[0]: p for p in self.params if isinstance(p, Flag) and not p.is_flag}
        end = arguments.index("--") if "--" in arguments else len(arguments)
        words, flags, positional = arguments[:end], list[str](), list[str]()
        while words:
            word = words.pop(0)
            if flag := valued.get(word):
                following = list(takewhile(lambda each: not _FLAG.fullmatch(each), words))
                values = following if flag.variadic else following[:1]
                if not (values or isinstance(flag.flag_value, str) or context.resilient_parsing):
                    context.fail(f"Option {word!r} requires an argument.")
                flags += [f"{word}={value}" for value in values] or [word]
                del words[: len(values)]
            else:
                (flags if _FLAG.fullmatch(word) else positional).append(word)
        return [*flags, "--", *positional, *arguments[end + 1 :]]


class TopicGroup(click.Group):
    """A group that lists its commands in their own order, under `topics` if it has any."""

    command_class = TopicCommand
    topics: dict[str, list[str]] | None = None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {
            name: (name, printable(command.get_short_help_str(limit=200)))
            for name, command in self.commands.items()
            if not command.hidden
        }
        topics = (self.topics or {"Commands": list(rows)}).items()
        _write_topics(formatter, {t: [rows[n] for n in names if n in rows] for t, names in topics})


def _write_topics(formatter: click.HelpFormatter, topics: dict[str, list[tuple[str, str]]]) -> None:
    for topic in filter(topics.get, topics):
        with formatter.section(topic):
            formatter.write_dl(topics[topic])
