"""`human sheet`: a page for raters, from a finished run."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path
from typing import Any

from daemon_eval.human.key import Key, Question
from daemon_eval.results.results import Results
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.storage import check_output, write_atomically

_PAPERS_TRAITS = {
    "fluency": "Is it grammatical, natural and easy to read?",
    "coherence": "Does it follow from the prompt, stay on topic and hang together?",
    "informativeness": "Does it say something specific and new, without repeating itself?",
}
_SCALES = range(2, 10)  # a digit's key for each point


@dataclass(frozen=True)
class Sheet:
    page: Path  # for the raters
    key: Path  # not for them
    questions: int


def sheet(
    run: str | Path,
    out: str | Path = "sheet.html",
    *,
    systems: str | Sequence[str] = (),
    against: str | None = None,
    traits: str | Sequence[str] = (),
    scale: int | None = None,
    questions: int = 100,
    seed: int = 0,
) -> Sheet:
    """Write the page to `out`, and its key into the run's folder.

    It compares pairs of `systems`, by default all of the run's rows, or each of them `against`
    one. With a `scale`, it has single texts rated. A trait is `name` or `name=what to ask`.
    """
    if scale is not None and scale not in _SCALES:
        raise UserError(f"--scale is {scale}. Give a number of points from 2 to 9.")
    if scale and against:
        raise UserError("--against is for pairs, and --scale for single texts. Leave one out.")
    check_output(Path(out))
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out is {out}. Give a file that ends in .html.")
    systems, traits = ([each] if isinstance(each, str) else each for each in (systems, traits))
    texts: dict[str, dict[int, Mapping[str, Any]]] = {}
    for text in Results.load(run).texts:
        texts.setdefault(text["row"], {}).setdefault(text["example"], text)  # the first seed's
    lineups = _lineups(list(texts), systems, against, size=1 if scale else 2)
    if questions < len(lineups):
        raise UserError(
            f"It takes {len(lineups)} questions to show each {'system' if scale else 'pair'} "
            "once. Raise --questions, or narrow the sheet with --system or --against."
        )
    key = Key(_traits(traits), scale, _draw(texts, lineups, questions, random.Random(seed)))
    saved = key.save(Path(run))
    write_atomically(Path(out), _page(key))
    return Sheet(Path(out), saved, len(key.questions))


def _lineups(
    rows: Sequence[str], systems: Sequence[str], against: str | None, size: int
) -> list[tuple[str, ...]]:
    chosen = dict.fromkeys([*(systems or rows), *([against] if against else [])])
    for name in chosen:
        if name not in rows:
            raise unknown("row of the run,", name, rows)
    lineups = [each for each in combinations(chosen, size) if against is None or against in each]
    if not lineups:
        raise UserError("A pair takes two systems. Name another, or rate texts with --scale 5.")
    return lineups


def _traits(wanted: Sequence[str]) -> dict[str, str]:
    traits = {}
    for name, _, asked in (each.partition("=") for each in wanted or _PAPERS_TRAITS):
        if not (name := name.strip()):
            raise UserError("A trait has no name. Write --trait NAME, or NAME=what to ask.")
        traits[name] = asked.strip() or _PAPERS_TRAITS.get(name, "")
    return traits


def _draw(
    texts: Mapping[str, Mapping[int, Mapping[str, Any]]],
    lineups: Sequence[tuple[str, ...]],
    count: int,
    chance: random.Random,
) -> list[Question]:
    """Each lineup as often as any other."""
    examples = list(texts[lineups[0][0]])
    chance.shuffle(examples)
    # Pairs each start at a prompt of their own, to cover the most. Single texts can be compared
    # only on the same prompts.
    stride = len(examples) * (len(lineups[0]) > 1)
    turns = (
        (lineup, examples[(step + at * stride // len(lineups)) % len(examples)])
        for step in range(len(examples))
        for at, lineup in enumerate(lineups)
    )
    questions = []
    for lineup, example in islice(turns, count):
        systems = chance.sample(lineup, len(lineup))
        own = [texts[system][example] for system in systems]
        shared = {name: own[0][name] for name in ("document", "prompt", "reference", "columns")}
        questions.append(
            Question(str(example), **shared, systems=systems, texts=[t["text"] for t in own])
        )
    chance.shuffle(questions)
    return questions


def _page(key: Key) -> str:
    from jinja2 import Environment, PackageLoader

    blind = {
        "name": key.name,
        "scale": key.scale,
        "traits": list(key.traits.items()),
        "questions": [{"prompt": each.prompt, "texts": each.texts} for each in key.questions],
    }
    templates = Environment(loader=PackageLoader("daemon_eval.human"), autoescape=True)
    return templates.get_template("sheet.html").render(sheet=blind)
