"""Reading raters' answers through a sheet's key, which says which system wrote each text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daemon_eval.api.conversation import with_stored_prompts
from daemon_eval.corpus import DataRow
from daemon_eval.human.items import folded
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.storage import FORMAT, check_format, to_json, write_atomically

ANSWER_FIELDS = ("sheet", "session", "saved", "annotator", "question", "trait", "answer")
_WINNERS = {"first": "model_a", "tie": "tie", "second": "model_b"}


@dataclass(frozen=True)
class Question:
    """One prompt on a sheet, with two texts to compare or one text to rate."""

    item: str
    document: str
    prompt: str
    reference: str | None
    columns: Mapping[str, Any]
    systems: Sequence[str]
    texts: Sequence[str]


@dataclass(frozen=True)
class SheetKey:
    """All that a sheet asks, with the systems' names that the page hides from the raters.

    Attributes:
        traits: What the rater is asked about each trait.
        scale: The top of the rating scale, or None if pairs are compared.
        questions: The questions on the page.
        ties: The pairs that were drawn but are not asked, since their two texts are the same.
    """

    traits: Mapping[str, str]
    scale: int | None
    questions: Sequence[Question]
    ties: Sequence[Question] = ()

    @property
    def name(self) -> str:
        """A hash of the whole key, so that no answer is ever read through another sheet's key."""
        # Keys that were stored before there were `ties` must keep their names.
        fields = {name: value for name, value in vars(self).items() if name != "ties" or value}
        return digest(to_json(fields))[:12]

    def save(self, run: Path) -> Path:
        path = run / "keys" / f"{self.name}.json"
        write_atomically(path, to_json({"format": FORMAT, **vars(self)}, indent=1) + "\n")
        return path

    @classmethod
    def load(cls, path: Path) -> SheetKey:
        from pydantic import TypeAdapter

        try:
            stored = json.loads(path.read_bytes())
            check_format(stored["format"], path)
            key = TypeAdapter(cls).validate_python(stored)
            questions = with_stored_prompts(key.questions, stored["questions"])
            ties = with_stored_prompts(key.ties, stored.get("ties", ()))
            return replace(key, questions=questions, ties=ties)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is not a sheet's key. Give --key the run's folder, or a file in its keys/."
            ) from error

    def judgment(self, answer: DataRow) -> DataRow:
        """Turn a rater's answer into the row that any other file of judgments would have."""
        number, given = str(answer["question"]), str(answer["answer"])
        allowed = map(str, range(1, self.scale + 1)) if self.scale else _WINNERS
        is_asked = number.isdecimal() and int(number) < len(self.questions)
        if not (is_asked and given in allowed and str(answer["trait"]) in self.traits):
            raise UserError(f"{answer.where} is no answer to its sheet. Have it saved again.")
        return self._row(self.questions[int(number)], answer)

    def tie_judgments(self, answers: Sequence[DataRow]) -> list[DataRow]:
        """Return the ties that the raters of these answers would have given, had they been asked.

        A rater who answered half the questions gets half the ties, or ties would weigh too much.
        """
        forms = [(str(answer["session"]), str(answer["trait"])) for answer in answers]
        samples = dict(zip(forms, answers, strict=True))
        return [
            self._row(pair, DataRow(samples[form] | {"answer": "tie"}, samples[form].where))
            for form, count in Counter(forms).items()
            for pair in self.ties[: round(len(self.ties) * count / len(self.questions))]
        ]

    def _row(self, question: Question, answer: DataRow) -> DataRow:
        given = str(answer["answer"])
        cells = {name: answer[name] for name in ("annotator", "trait")} | vars(question)
        systems, texts = cells.pop("systems"), cells.pop("texts")
        cells |= {f"columns.{name}": cell for name, cell in question.columns.items()}
        if self.scale:
            return DataRow(
                cells | {"system": systems[0], "text": texts[0], "rating": given}, answer.where
            )
        sides = zip(("model_a", "model_b", "text_a", "text_b"), [*systems, *texts], strict=True)
        return DataRow(cells | dict(sides) | {"winner": _WINNERS[given]}, answer.where)


@dataclass(frozen=True)
class AnsweredSheet:
    """A sheet's key, with the judgments that raters gave and the ties that they were not asked."""

    key: SheetKey
    given: Sequence[DataRow]
    ties: Sequence[DataRow]


def unblind(
    answers: Iterable[DataRow], places: Sequence[Path], notes: list[str]
) -> list[AnsweredSheet]:
    """Return each sheet's key and judgments. If a rater saved several times, the latest counts.

    An answer of None is one that was not given. The counts of missing answers go to `notes`.
    """
    sheets: dict[str, dict[tuple[str, ...], DataRow]] = {}
    for answer in sorted(answers, key=lambda answer: str(answer["saved"])):
        asked = tuple(str(answer[name]) for name in ("session", "question", "trait"))
        latest = sheets.setdefault(str(answer["sheet"]), {})
        if answer["answer"] is not None or asked not in latest:
            latest[asked] = answer
    found = []
    for name, latest in sheets.items():
        key = _find_key(name, places, next(iter(latest.values())).where)
        if given := [each for each in latest.values() if each["answer"] is not None]:
            judgments = [key.judgment(each) for each in given]
            found.append(AnsweredSheet(key, judgments, key.tie_judgments(given)))
        if missing := _count_missing(key, latest.values()):
            notes.append(f"Answers missing from the sheet {name}: {', '.join(missing)}.")
    return found


def _count_missing(key: SheetKey, answers: Iterable[DataRow]) -> list[str]:
    """Say how many answers each rater has left out, over all the browsers that they used."""
    names: dict[str, str] = {}
    given: dict[str, set[tuple[str, str]]] = {}
    for answer in answers:
        name = str(answer["annotator"])
        own = given.setdefault(names.setdefault(folded(name), name), set())
        if answer["answer"] is not None:
            own.add((str(answer["question"]), str(answer["trait"])))
    asked = len(key.questions) * len(key.traits)
    return [
        f"{asked - len(own):,} of {asked:,} from {name}"
        for name, own in given.items()
        if len(own) < asked
    ]


def _find_key(name: str, places: Sequence[Path], where: str) -> SheetKey:
    if not re.fullmatch("[0-9a-f]+", name):
        raise UserError(f"{where} names no sheet. Have it saved again.")
    for place in places or [Path()]:
        files = [
            file for under in ("", "keys/", "*/keys/") for file in place.glob(f"{under}{name}.json")
        ]
        for file in files if place.is_dir() else [place]:
            if (key := SheetKey.load(file)).name == name:
                return key
    raise UserError(
        f"{where} answers the sheet {name}, whose key was not found. Give --key the folder of "
        "the run that the sheet was made from."
    )
