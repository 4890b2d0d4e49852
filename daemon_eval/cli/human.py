"""The command `human`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from daemon_eval.cli import flags
from daemon_eval.cli.parsing import TopicGroup
from daemon_eval.util.errors import UserError
from daemon_eval.util.options import Option
from daemon_eval.util.streams import show

_questions = partial(flags.option, topic="Questions")
_reading = partial(flags.option, topic="Data")
_analysis = partial(flags.option, topic="Analysis")


def _weights(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, object]:
    return {
        name: Option(name, float, None).convert(number, "--weight")
        for name, _equals, number in (each.partition("=") for each in given)
    }


def _fields(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, equals, column in (each.partition("=") for each in given):
        if not equals or name in fields:
            raise UserError(f"Give --field {name} once, with its column: --field {name}=COLUMN.")
        fields[name] = column
    return fields


_JUDGMENT_FLAGS = [
    click.argument("files", metavar="FILE...", type=flags.PATH, nargs=-1, required=True),
    _reading(
        "--key",
        "keys",
        metavar="RUN",
        type=flags.PATH,
        multiple=True,
        help="The runs that the sheets were made from. Give it once for each. By default they are "
        "those in this folder.",
    ),
    _reading(
        "--field",
        "fields",
        metavar="NAME=COLUMN",
        multiple=True,
        callback=_fields,
        help="The column that holds system, rating, model_a, model_b, winner, annotator, item, "
        "turn, prompt, text or another field. NAME= reads none. Give it once for each field.",
    ),
    flags.setting("encoding"),
    _reading("--trait", metavar="NAME", help="Use only the judgments of this trait."),
    _analysis(
        "--by", metavar="COLUMN", help="Also give the figures for each value of this column."
    ),
    _analysis(
        "--cluster",
        metavar="COLUMN",
        help="The column that says which judgments are not independent. By default it is "
        "document, or else item.",
    ),
    _analysis("--drop-disagreements", is_flag=True, help="Drop items that annotators differ on."),
    _analysis(
        "--tolerance",
        metavar="POINTS",
        type=float,
        help="Ratings or penalties this far apart are no disagreement. By default it is 0.",
    ),
    _analysis(
        "--weight",
        "weights",
        metavar="NAME=N",
        multiple=True,
        callback=_weights,
        help="The weight of an MQM severity or category. Give it once for each.",
    ),
]


def _judgment_flags[Function: Callable[..., Any]](function: Function) -> Function:
    """Add the flags that `rank` and `correlate` share."""
    for add_flag in reversed(_JUDGMENT_FLAGS):
        function = add_flag(function)
    return function


@click.group(cls=TopicGroup)
def human() -> None:
    """Collect human judgments, rank systems by them, and test metrics against them.

    \b
    Example:
      daemon-eval human sheet my-run --out sheet.html
      daemon-eval human rank answers/ --key my-run
    """


@human.command()
@click.argument("run", type=flags.PATH)
@_questions(
    "--system",
    "systems",
    metavar="NAME",
    multiple=True,
    help="The run's rows to ask about. Give it once for each. By default all are used.",
)
@_questions("--against", metavar="NAME", help="Ask only about the pairs that hold this row.")
@_questions(
    "--trait",
    "traits",
    metavar="NAME",
    multiple=True,
    help="What to judge, as NAME or as NAME=what to ask. Give it once for each. By default the "
    "traits are fluency, coherence and informativeness.",
)
@_questions("--scale", metavar="N", type=int, help="Have single texts rated from 1 to N.")
@_questions("--questions", metavar="N", type=int, help="The most to ask. By default it is 100.")
@_questions("--seed", metavar="N", type=int, help="The seed that picks the prompts.")
@flags.setting("out", metavar="FILE", help="The page to write. By default it is sheet.html.")
def sheet(**given: Any) -> None:
    """Write a page for raters, from a finished run.

    RUN is the run's --out, where the sheet's key is kept.

    \b
    Example:
      daemon-eval human sheet my-run --against daemon --questions 50
    """
    from daemon_eval.human import sheet

    made = sheet(**given)
    show(f"Send the raters {made.page}, which has {made.questions} questions.")
    if made.ties:
        print(f"In {made.ties} more, the two texts are the same. Those are not asked: they tie.")
    show(f"Keep {made.key} from them: it says whose each text is.")
    print("Then give their files to `daemon-eval human rank`, with the run as --key.")


@human.command()
@_judgment_flags
@flags.as_json
def rank(as_json: bool = False, **given: Any) -> None:
    """Rank systems by pairs, ratings or MQM error spans.

    Each FILE is a rater's answers, a table, or a folder of them.

    \b
    Example:
      daemon-eval human rank answers/ --key my-run --trait fluency
    """
    from daemon_eval.human import rank
    from daemon_eval.human.rendering import render_ranking

    found = rank(**given)
    print(found.to_json() if as_json else render_ranking(found, sys.stdout.isatty()))


@human.command()
@_judgment_flags
@_analysis("--reference", metavar="NAME", help="The system whose texts are the references.")
@flags.settings("plugins", "backend", "metrics", *flags.SCORING_MODELS, "progress")
@flags.setting(
    "max_new_tokens",
    topic="Scoring",
    show_default=False,
    help="The length that mauve cuts texts to, and at which cut-off counts a text. Without it, "
    "nothing is cut, and cut-off has no value.",
)
@flags.setting("out", help="The folder to keep the scores in, and to use them again from.")
@flags.as_json
def correlate(as_json: bool = False, **given: Any) -> None:
    """Test how well metrics agree with the judgments.

    Each FILE is a rater's answers, a table, or a folder of them.

    \b
    Example:
      daemon-eval human correlate answers/ --key my-run --metric diversity
    """
    from daemon_eval.human import correlate
    from daemon_eval.human.rendering import render_correlations

    found = correlate(**given)
    print(found.to_json() if as_json else render_correlations(found, sys.stdout.isatty()))
