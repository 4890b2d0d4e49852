"""Collect human judgments, rank systems by them, and test metrics against them."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any

from daemon_eval.cli import flags
from daemon_eval.util.errors import UserError
from daemon_eval.util.options import Option
from daemon_eval.util.streams import show

_READING: dict[str, dict[str, Any]] = {
    "key": {
        "dest": "keys",
        "action": "append",
        "default": [],
        "metavar": "RUN",
        "help": "the run that a sheet was made from (default: any in this folder); repeatable",
    },
    "trait": {"metavar": "NAME", "help": "use only the judgments of this trait"},
    "by": {"metavar": "COLUMN", "help": "also give the figures for each value of this column"},
    "cluster": {
        "metavar": "COLUMN",
        "help": "says which judgments are not independent (default: document, or else item)",
    },
    "drop-disagreements": {"action": "store_true", "help": "drop items that annotators differ on"},
    "tolerance": {
        "type": float,
        "default": 0.0,
        "metavar": "POINTS",
        "help": "ratings or penalties this far apart are no disagreement (default: 0)",
    },
}


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    sheet = actions.add_parser("sheet", help="write a page for raters, from a finished run")
    sheet.add_argument("run", metavar="RUN", help="a run's --out, where the key is kept")
    sheet.add_argument("--out", default="sheet.html", metavar="FILE", help="(default: sheet.html)")
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "NAME"}
    sheet.add_argument(
        "--system", dest="systems", **repeated, help="a row of the run (default: all); repeatable"
    )
    sheet.add_argument("--against", metavar="NAME", help="only the pairs that hold this row")
    sheet.add_argument(
        "--trait",
        dest="traits",
        **repeated,
        help="or NAME=what to ask (default: fluency, coherence, informativeness); repeatable",
    )
    sheet.add_argument("--scale", type=int, metavar="N", help="rate single texts from 1 to N")
    sheet.add_argument("--questions", type=int, default=100, metavar="N", help="(default: 100)")
    sheet.add_argument("--seed", type=int, default=0, metavar="N", help="picks the prompts")
    sheet.set_defaults(action=_sheet)

    rank = actions.add_parser("rank", help="rank systems by pairs, ratings or MQM error spans")
    _add_reading(rank)
    rank.set_defaults(action=_rank)

    correlate = actions.add_parser("correlate", help="set metrics against the judgments")
    _add_reading(correlate)
    correlate.add_argument("--reference", metavar="NAME", help="the system that is the reference")
    correlate.add_argument("--out", metavar="DIR", help="keep the scores here, and use them again")
    correlate.add_argument(
        "--max-new-tokens",
        type=int,
        metavar="N",
        default=SUPPRESS,
        help="mauve cuts texts to this, and cut-off counts those that reach it "
        "(default: the longest text)",
    )
    flags.add(correlate, [*flags.JUDGES, "backend", "metric", "plugin", "progress"])
    correlate.set_defaults(action=_correlate)


def main(arguments: Namespace) -> None:
    arguments.action(arguments)


def _add_reading(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="raters' answers, a table, or a folder of them"
    )
    for name, flag in _READING.items():
        parser.add_argument(f"--{name}", **flag)
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=COLUMN",
        help="the column that holds system, rating, model_a, model_b, winner, annotator, item, "
        "turn, prompt, text or another field; NAME= reads none; repeatable",
    )
    parser.add_argument(
        "--weight",
        action="append",
        default=[],
        metavar="NAME=N",
        help="of an MQM severity or category; repeatable",
    )
    parser.add_argument("--encoding", default="utf-8", help="of the files (default: utf-8)")
    parser.add_argument("--json", action="store_true", help="print JSON, not tables")


def _reading(arguments: Namespace) -> dict[str, Any]:
    names = [flag.get("dest", name.replace("-", "_")) for name, flag in _READING.items()]
    weights = {
        name: Option(name, float, None).convert(number, "--weight")
        for name, _, number in (each.partition("=") for each in arguments.weight)
    }
    fields: dict[str, str] = {}
    for name, equals, column in (each.partition("=") for each in arguments.field):
        if not equals or name in fields:
            raise UserError(f"Give --field {name} once, with its column: --field {name}=COLUMN.")
        fields[name] = column
    plain = {name: getattr(arguments, name) for name in ("files", *names)}
    return {"weights": weights, "fields": fields, **plain}


def _sheet(arguments: Namespace) -> None:
    from daemon_eval.human import sheet

    names = ("run", "out", "systems", "against", "traits", "scale", "questions", "seed")
    made = sheet(**{name: getattr(arguments, name) for name in names})
    show(f"Send the raters {made.page}, which has {made.questions} questions.")
    show(f"Keep {made.key} from them: it says whose each text is.")
    print("Then give their files to `daemon-eval human rank`, with the run as --key.")


def _rank(arguments: Namespace) -> None:
    from daemon_eval.human import rank
    from daemon_eval.human.rendering import render_ranking

    found = rank(**_reading(arguments), encoding=arguments.encoding)
    print(found.to_json() if arguments.json else render_ranking(found, sys.stdout.isatty()))


def _correlate(arguments: Namespace) -> None:
    from daemon_eval.human import correlate
    from daemon_eval.human.rendering import render_correlations

    settings = flags.settings(arguments)
    found = correlate(**_reading(arguments), reference=arguments.reference, **settings)
    print(found.to_json() if arguments.json else render_correlations(found, sys.stdout.isatty()))
