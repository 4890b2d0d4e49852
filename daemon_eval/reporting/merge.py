"""Runs are merged into one table wherever their figures can be compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.results.results import Floor, Results, Row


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
    texts, floors = [], defaultdict[str, set[Floor]](set)
    for number, run in enumerate(runs, 1):
        renamed = {name: _column_name(name, run, runs) for name in run.columns}
        for name, column in run.columns.items():
            numbered = {"heading": renamed[name]} if renamed[name] != name else {}
            columns[renamed[name]] = {**column, **numbered}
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
            if earlier := rows.get(name):
                metrics, fitted = {**metrics, **earlier.metrics}, [*fitted, *earlier.fitted]
            rows[name] = replace(
                earlier or row, name=name, metrics=metrics, fitted=fitted, standings={}
            )
            for text in own:
                shown = {renamed[n]: value for n, value in text["shown"].items() if n in renamed}
                texts.append({**text, "row": name, "shown": shown})
    plain = {name for run in runs for name in run.columns}
    notes = [f"{name} is {c['signature']}." for name, c in columns.items() if name not in plain]
    notes.append(
        "Rows of different runs are not tested against each other, so none is marked best."
    )
    main = {run.human_floor for run in runs}
    return replace(
        runs[0],
        signature="\n".join(dict.fromkeys(run.signature for run in runs)),
        human_floor=main.pop() if len(main) == 1 else None,
        floors={name: own.pop() for name, own in floors.items() if len(own) == 1},
        rows=list(rows.values()),
        columns=columns,
        settings={**runs[0].settings, "model": ", ".join(models) or runs[0].settings["model"]},
        notes=[*dict.fromkeys(note for run in runs for note in run.notes), *notes],
        comparisons=[],
        texts=_deduplicated(texts),
    )


def _column_name(name: str, run: Results, runs: Sequence[Results]) -> str:
    """Number a run's column, if the runs have different metrics under its name."""
    signatures = [*dict.fromkeys(r.columns[name]["signature"] for r in runs if name in r.columns)]
    number = signatures.index(run.columns[name]["signature"]) + 1
    return f"{name} #{number}" if len(signatures) > 1 else name


def _deduplicated(texts: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep one record of a text that several runs scored, with all their values."""
    found: dict[object, dict[str, Any]] = {}
    for text in texts:
        key = (text["row"], text["seed"], text["example"])
        found[key] = {**text, "shown": text["shown"] | found.get(key, text)["shown"]}
    return list(found.values())
