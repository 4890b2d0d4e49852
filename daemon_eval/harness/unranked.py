"""Some rows keep their figures, but may not win by them.

Repetition grows with length, so a text of a word or two scores perfectly on it. One good text,
given for every prompt, scores as well as many. And a mean that leaves out many of a row's texts
says little about the row.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from daemon_eval.harness.metric_suite import MetricSuite, Scores
from daemon_eval.harness.records import Record
from daemon_eval.util.words import words

_FEWEST_WORDS = 4  # A shorter text has no 4-gram that could repeat.
_FAR_SHORTER = 4  # A text is far shorter if the other is this many times as long.
# A row is still ranked with up to these shares of such texts.
_TOLERATED_STUBS = 0.05
_TOLERATED_FAR_SHORTER = 0.5
_TOLERATED_COPIES = 0.5
_TOLERATED_MISSING = 0.1
_CHANCE = 3  # This is in standard deviations.


def unranked_cells(
    metrics: MetricSuite,
    texts: Sequence[Record],
    scores: Mapping[str, Scores],
    human: Scores | None,
    provisional: bool = False,
) -> dict[tuple[str, str], str]:
    """Return each row and column in which the row may not win, with a note that says why."""
    notes = {}
    for column in metrics.shown:
        for part in (p for p in metrics.parts.get(column, [column]) if p in metrics.per_text):
            values = {row: own[part] for row, own in scores.items()}
            # The human values say nothing where each compares a text with itself.
            if human and metrics.per_text[part].has_human_figure:
                values["reference"] = human[part]
            for row, reason in too_sparse(values).items():
                if row in scores:
                    notes[row, column] = f"{row} is not ranked on {part}: {reason}."
    for row, note in too_incomplete(texts).items():
        notes = {(row, column): note for column in metrics.shown} | notes
    for row, note in (too_alike(texts) | too_short(texts, provisional)).items():
        notes |= {(row, column): note for column in metrics.shown}
    return notes


def too_incomplete(texts: Iterable[Record]) -> dict[str, str]:
    """Return each row that lacks far more texts than another does, with a note that says why."""
    present = defaultdict[str, list[float | None]](list)
    for text in (text for text in texts if text["row"] != "reference"):
        present[text["row"]].append(None if text.get("failed") else 1)
    return {row: f"{row} is not ranked: {why}." for row, why in too_sparse(present).items()}


def too_short(texts: Iterable[Record], provisional: bool = False) -> dict[str, str]:
    """Return each row whose texts are too short, with a note that says why.

    If more texts are to come, `provisional` allows for the stubs that a few may hold by chance.
    """
    return {
        row: f"{row} is not ranked: {reason}, which flatters its repetition and diversity."
        for row, own in _by_row(texts).items()
        if (reason := _shortness(list(map(_lengths, own)), provisional))
    }


def too_alike(texts: Iterable[Record]) -> dict[str, str]:
    """Return each row that gives many prompts the same text, where people do not, with a note."""
    notes = {}
    for row, own in _by_row(texts).items():
        each_once = {text["prompt"] or text["example"]: text for text in own}.values()
        distinct = len({text["text"].strip() for text in each_once})
        human = len({text["reference"] or at for at, text in enumerate(each_once)})
        if human - distinct > _TOLERATED_COPIES * len(each_once):
            notes[row] = (
                f"{row} is not ranked: its {len(each_once)} prompts get only {distinct} different "
                f"text{'s' * (distinct > 1)}."
            )
    return notes


def too_sparse(scores: Mapping[str, Sequence[float | None]]) -> dict[str, str]:
    """Return the rows that lack far more of one metric's values than another row does."""
    shares = {row: values.count(None) / len(values) for row, values in scores.items()}
    least = min(shares.values(), default=0)
    return {
        row: f"{values.count(None)} of its {len(values)} texts have no value"
        for row, values in scores.items()
        if shares[row] - least > _TOLERATED_MISSING
    }


def _by_row(texts: Iterable[Record]) -> dict[str, list[Record]]:
    rows = defaultdict[str, list[Record]](list)
    for text in texts:
        if text["row"] != "reference" and not text.get("failed"):
            rows[text["row"]].append(text)
    return rows


def _lengths(text: Record) -> tuple[float, float]:
    """Count the words of a text and of its reference, uncut if the text is under half as long."""
    own = len(words(text["text"]))
    if text["reference"] is None:
        return own, math.inf
    human = len(words(text["reference"]))
    if 2 * own < human and "uncut_reference" in text:
        human = len(words(text["uncut_reference"]))
    return own, human


def _shortness(pairs: Sequence[tuple[float, float]], provisional: bool) -> str | None:
    """Say why the texts are too short, counting only what exceeds the humans' own brevity."""
    shorter = [own for own, human in pairs if _is_far_shorter(own, human)]
    longer = [human for own, human in pairs if _is_far_shorter(human, own)]
    stubs, human_stubs = (sum(n < _FEWEST_WORDS for n in side) for side in (shorter, longer))
    of_all = f"of its {len(pairs)} texts have"
    has_references = math.isfinite(pairs[0][1])
    tolerated = _TOLERATED_STUBS * len(pairs)
    # The variance of a count of rare events is about its mean.
    if stubs - human_stubs > tolerated + provisional * _CHANCE * math.sqrt(tolerated):
        share = " and at most a quarter of their reference's" if has_references else ""
        return f"{stubs} {of_all} fewer than {_FEWEST_WORDS} words{share}"
    if has_references and len(shorter) - len(longer) > _TOLERATED_FAR_SHORTER * len(pairs):
        return f"{len(shorter)} {of_all} at most a quarter of their reference's words"
    return None


def _is_far_shorter(one: float, other: float) -> bool:
    return one < other and _FAR_SHORTER * one <= other
