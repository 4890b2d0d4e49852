"""Runs are merged into one table wherever their figures can be compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.results.results import Floor, Results, Row
from daemon_eval.util.digest import digest


def merge(runs: Sequence[Results]) -> list[Results]:
    """Return one table for each group of runs that have the same examples and tokenizer."""
    groups: dict[str, list[Results]] = {}
    for run in runs:
        groups.setdefault(run.examples, []).append(run)
    return [group[0] if len(group) == 1 else _merged(group) for group in groups.values()]


def _merged(runs: Sequence[Results]) -> Results:
    models = dict.fromkeys(row.model for run in runs for row in run.rows if row.model)
    rows: dict[str, Row] = {}
    names: dict[object, str] = {}
    columns: dict[str, Mapping[str, str]] = {}
    texts: list[dict[str, Any]] = []
    answers: list[dict[str, Any]] = []
    floors = defaultdict[str, set[Floor]](set)
    for number, run in enumerate(runs, 1):
        renamed = {name: _column_name(name, run, runs) for name in run.columns}
        for name, column in run.columns.items():
            numbered = {"heading": renamed[name], "signature": _signature(name, run)}
            columns[renamed[name]] = column if renamed[name] == name else {**column, **numbered}
        for name, floor in run.floors.items():
            floors[renamed[name]].add(floor)
        for row in run.rows:
            own = [text for text in run.texts if text["row"] == row.name]
            name = row.name.removeprefix(f"{row.model}: ")
            name = f"{row.model}: {name}" if row.model and len(models) > 1 else name
            # Rows of one name are one row only if their texts are the same.
            key = (name, *(text["text"] for text in own))
            name = names.setdefault(key, f"{name} (run {number})" if name in rows else name)
            metrics = {renamed[metric]: figure for metric, figure in row.metrics.items()}
            fitted = [renamed[metric] for metric in row.fitted]
            parts = {renamed[metric]: ways for metric, ways in row.parts.items()}
            if earlier := rows.get(name):
                metrics, fitted = {**metrics, **earlier.metrics}, [*fitted, *earlier.fitted]
                parts |= earlier.parts
            rows[name] = replace(
                earlier or row,
                name=name,
                metrics=metrics,
                fitted=fitted,
                parts=parts,
                standings={},
                flaws=(),
                profile=(earlier and earlier.profile) or row.profile,
            )
            texts += [_renamed(text, name, renamed) for text in own]
            answers += [_renamed(a, name, renamed) for a in run.answers if a["row"] == row.name]
    plain = {name for run in runs for name in run.columns}
    notes = [f"{name} is {c['signature']}." for name, c in columns.items() if name not in plain]
    notes.append(
        "Rows of different runs are not tested against each other, so there is no verdict. For "
        "one, give the runs' folders to `daemon-eval score`."
    )
    main = {run.human_floor for run in runs}
    questions = {run.settings.get("questions") for run in runs} - {None}
    settings = {
        **runs[0].settings,
        "model": ", ".join(models) or runs[0].settings["model"],
        "questions": questions.pop() if len(questions) == 1 else None,
    }
    return replace(
        runs[0],
        signature="\n".join(dict.fromkeys(run.signature for run in runs)),
        human_floor=main.pop() if len(main) == 1 else None,
        floors={name: own.pop() for name, own in floors.items() if len(own) == 1},
        rows=list(rows.values()),
        columns=columns,
        settings=settings,
        notes=[*dict.fromkeys(note for run in runs for note in run.notes), *notes],
        comparisons=[],
        texts=_deduplicated(texts),
        verdict=None,
        answers=_deduplicated(answers),
    )


def _column_name(name: str, run: Results, runs: Sequence[Results]) -> str:
    """Number a run's column, if the runs have different metrics under its name."""
    signatures = [*dict.fromkeys(_signature(name, r) for r in runs if name in r.columns)]
    number = signatures.index(_signature(name, run)) + 1
    return f"{name} #{number}" if len(signatures) > 1 else name


def _signature(name: str, run: Results) -> str:
    """Return a column's signature, with a hash of the questions if it scores their replies."""
    asked = {(a["prompt"], a["reference"]) for a in run.answers if name in a["scores"]}
    questions = f" on the questions {digest(sorted(asked))[:8]}" if asked else ""
    return run.columns[name]["signature"] + questions


def _renamed(text: Mapping[str, Any], row: str, columns: Mapping[str, str]) -> dict[str, Any]:
    shown = {columns[name]: value for name, value in text["shown"].items() if name in columns}
    return {**text, "row": row, "shown": shown}


def _deduplicated(texts: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep one record of a text that several runs scored, with all their values."""
    found: dict[object, dict[str, Any]] = {}
    for text in texts:
        key = (text["row"], text["seed"], text["example"], text["prompt"])
        found[key] = {**text, "shown": text["shown"] | found.get(key, text)["shown"]}
    return list(found.values())
