"""`human sheet` makes a page for raters from a finished run."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path
from typing import Any

from daemon_eval.api.conversation import stored_prompt
from daemon_eval.human.sheet_key import Question, SheetKey
from daemon_eval.results.results import Results
from daemon_eval.util.errors import UserError, unknown
from daemon_eval.util.storage import check_output, write_atomically

_DEFAULT_TRAITS = {
    "fluency": "Is it grammatical, natural and easy to read?",
    "coherence": "Does it follow from the prompt, stay on topic and hang together?",
    "informativeness": "Does it say something specific and new, without repeating itself?",
}
_SCALES = range(2, 10)  # Each point has a digit's key on the keyboard.
_Texts = Mapping[str, Mapping[int, Mapping[str, Any]]]  # These are by row, and then by example.


@dataclass(frozen=True)
class Sheet:
    """The files that `sheet` wrote.

    Attributes:
        page: The web page to send to the raters.
        key: The file that says which system wrote each text. Keep it from the raters.
        questions: The number of questions on the page.
        ties: The number of further pairs whose two texts are the same. They are not asked.
    """

    page: Path
    key: Path
    questions: int
    ties: int = 0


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
    """Write a page on which raters judge a run's texts, and save its key in the run's folder.

    Args:
        run: The folder of a finished run.
        out: The HTML file to write.
        systems: The rows of the run to show. By default all are shown.
        against: A row that every pair must include.
        traits: The qualities to judge, each as `name` or `name=what to ask`. By default they are
            fluency, coherence and informativeness.
        scale: The top of a scale on which single texts are rated. By default pairs are compared.
        questions: The greatest number of questions. On a scale, every system gets an equal share.
        seed: The seed that picks the prompts.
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
        # The first seed counts.
        texts.setdefault(text["row"], {}).setdefault(text["example"], text)
    matchups = _matchups(list(texts), systems, against, size=1 if scale else 2)
    if questions < len(matchups):
        raise UserError(
            f"It takes {len(matchups)} questions to show each {'system' if scale else 'pair'} "
            "once. Raise --questions, or narrow the sheet with --system or --against."
        )
    if scale:
        questions -= questions % len(matchups)
    asked, ties = _draw_questions(texts, matchups, questions, random.Random(seed))
    key = SheetKey(_parse_traits(traits), scale, asked, ties)
    saved = key.save(Path(run))
    write_atomically(Path(out), _render_page(key))
    return Sheet(Path(out), saved, len(asked), len(ties))


def _matchups(
    rows: Sequence[str], systems: Sequence[str], against: str | None, size: int
) -> list[tuple[str, ...]]:
    """List the pairs of systems, or the single systems, that a question may show."""
    chosen = dict.fromkeys([*(systems or rows), *([against] if against else [])])
    for name in chosen:
        if name not in rows:
            raise unknown("row of the run,", name, rows)
    matchups = [each for each in combinations(chosen, size) if against is None or against in each]
    if not matchups:
        raise UserError("A pair takes two systems. Name another, or rate texts with --scale 5.")
    return matchups


def _parse_traits(wanted: Sequence[str]) -> dict[str, str]:
    traits = {}
    for name, _, asked in (each.partition("=") for each in wanted or _DEFAULT_TRAITS):
        if not (name := name.strip()):
            raise UserError("A trait has no name. Write --trait NAME, or NAME=what to ask.")
        traits[name] = asked.strip() or _DEFAULT_TRAITS.get(name, "")
    return traits


def _draw_questions(
    texts: _Texts, matchups: Sequence[tuple[str, ...]], count: int, rng: random.Random
) -> tuple[list[Question], list[Question]]:
    """Return up to `count` questions to ask, and the pairs of equal texts drawn among them."""
    asked, ties = list[Question](), list[Question]()
    for question in _questions_in_turn(texts, matchups, rng):
        # The page shows no space around a text, so a rater could not see such a difference.
        is_tie = len({text.strip() for text in question.texts}) < len(question.texts)
        (ties if is_tie else asked).append(question)
        if len(asked) == count:
            break
    if not asked:
        raise UserError(
            "These systems wrote the same text for every prompt, so there is nothing to ask. "
            "Choose others with --system."
        )
    rng.shuffle(asked)
    rng.shuffle(ties)
    return asked, ties


def _questions_in_turn(
    texts: _Texts, matchups: Sequence[tuple[str, ...]], rng: random.Random
) -> Iterator[Question]:
    """Yield every possible question, with the matchups taking turns."""
    examples = _shared_examples([texts[system] for system in dict.fromkeys(chain(*matchups))])
    rng.shuffle(examples)
    # Pairs each start at a prompt of their own, to cover the most. Single texts can be compared
    # only on the same prompts.
    stride = len(examples) * (len(matchups[0]) > 1)
    for step in range(len(examples)):
        for at, matchup in enumerate(matchups):
            example = examples[(step + at * stride // len(matchups)) % len(examples)]
            systems = rng.sample(matchup, len(matchup))
            shown = [texts[system][example] for system in systems]
            shared = {name: shown[0][name] for name in ("document", "reference", "columns")}
            shared["prompt"] = stored_prompt(shown[0])
            yield Question(
                str(example), **shared, systems=systems, texts=[each["text"] for each in shown]
            )


def _shared_examples(rows: Sequence[Mapping[int, Mapping[str, Any]]]) -> list[int]:
    """List the examples for which no row's text is missing."""
    examples = [at for at in rows[0] if not any(row[at].get("failed") for row in rows)]
    if not examples:
        raise UserError("No prompt has a text from all these systems. Choose fewer with --system.")
    return examples


def _render_page(key: SheetKey) -> str:
    from jinja2 import Environment, PackageLoader

    blind = {
        "name": key.name,
        "scale": key.scale,
        "traits": list(key.traits.items()),
        "questions": [{"prompt": each.prompt, "texts": each.texts} for each in key.questions],
    }
    templates = Environment(loader=PackageLoader("daemon_eval.human"), autoescape=True)
    return templates.get_template("sheet.html").render(sheet=blind)
