"""Reading generated texts from a file, from lists, or from lm-eval's samples."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from daemon_eval.api.conversation import opening
from daemon_eval.api.example import Example, numbered
from daemon_eval.corpus.fields import DataRow, without_fields
from daemon_eval.corpus.messages import given_prompt, holds_messages
from daemon_eval.corpus.normalize import has_lone_surrogate, normalize_text, to_json_value
from daemon_eval.corpus.opening import format_of
from daemon_eval.corpus.outputs.chats import ChatRows, flatten_chats
from daemon_eval.corpus.outputs.columns import ColumnNames, OutputColumns, find_columns
from daemon_eval.corpus.outputs.pooling import check_pooling
from daemon_eval.corpus.outputs.system import Outputs, prompt_key
from daemon_eval.corpus.rows import read_rows
from daemon_eval.corpus.where import Where, matching
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError
from daemon_eval.util.limits import check_prompt

# A file may choose these settings. It may never choose plugins or backends, which are code.
_SETTINGS_IN_FILES = ("model", "encoder", "metrics", "max_new_tokens")


def read_outputs(
    path: Path, names: ColumnNames, encoding: str, quoted: bool = True, where: Where | None = None
) -> dict[str | None, Outputs]:
    """Read a table, or lm-eval's samples of one of our tasks.

    The keys are the values of the column `names.by`. Without that column, the one key is None.
    """
    if format_of(path) == "txt":
        raise UserError(
            f"{path} has no prompts. Give a table with a prompt and a text in each row."
        )
    header = [name for name in vars(names).values() if name]
    every_row = list(read_rows(path, encoding, names=header, quoted=quoted))
    if not (rows := [row for row in every_row if not row.is_blank]):
        raise UserError(f"{path} holds no texts to score.")
    blank, picked = len(every_row) - len(rows), list[str]()
    is_lm_eval = isinstance(doc := rows[0].get("doc"), dict) and "daemon_eval" in doc
    if where:
        cells = (lambda row: json.loads(row["doc"]["columns"])) if is_lm_eval else dict
        rows = list(matching(rows, cells, where, str(path), picked))
    if is_lm_eval:
        outputs = task_outputs((row["doc"], row["filtered_resps"][0]) for row in rows)
        return {None: replace(outputs, notes=[f"Read {path} as lm-eval's samples.", *picked])}
    if {"row", "scores"} <= rows[0].keys():
        raise UserError(f"{path} holds several rows of a run. Give its folder, {path.parent}.")

    chats = flatten_chats(rows, names)
    rows, names, skipped = chats or ChatRows(rows, names, Counter())
    skipped["empty"] += blank
    counts = ", ".join(f"{count} {reason}" for reason, count in skipped.items() if count)
    if not rows:
        raise UserError(f"{path} holds no texts to score. Rows skipped: {counts}.")
    columns = find_columns(rows, names)
    notes = [f"Read in {path}: {columns}.", *picked]
    if counts:
        notes.append(f"Skipped in {path}: {counts}.")
    if names.by is None:
        notes += check_pooling(rows, columns, str(path))
    systems = defaultdict[str | None, list[DataRow]](list)
    for row in rows:
        system = normalize_text(columns.by.text(row)).strip() if columns.by else None
        if system == "":
            raise UserError(f"{row.where} names no system in {columns.by}. Fill it in.")
        systems[system].append(row)
    return {
        system: replace(_from_rows(own, columns, str(path), notes), is_chat=bool(chats))
        for system, own in systems.items()
    }


def outputs_of(
    texts: Sequence[str | None],
    prompts: Sequence[Any],
    references: Sequence[str] | None,
    documents: Sequence[object] | None,
) -> Outputs:
    """Read lists of one length as the columns of a table."""
    given = {"text": texts, "prompt": prompts, "reference": references, "document": documents}
    lists = {name: values for name, values in given.items() if values is not None}
    if any(isinstance(v, str) for v in lists.values()) or len(set(map(len, lists.values()))) > 1:
        raise UserError(f"Give lists of one length, with a {', a '.join(lists)} for each example.")
    rows = [
        DataRow(dict(zip(lists, cells, strict=True)), f"Example {number}")
        for number, cells in enumerate(zip(*lists.values(), strict=True))
    ]
    if not rows:
        raise UserError("The list holds no texts to score.")
    chats = [row for row in rows if holds_messages(row["prompt"])]
    for row in chats:
        row["prompt"] = given_prompt(row["prompt"], row.where)
    columns = find_columns(rows, ColumnNames(**{name: name for name in lists}))
    return replace(_from_rows(rows, columns, "texts"), is_chat=bool(chats))


def task_outputs(answers: Iterable[tuple[Mapping[str, Any], str]]) -> Outputs:
    """Read the documents of one of our lm-eval tasks, each paired with the model's text."""
    ordered = sorted(answers, key=lambda answer: answer[0]["index"])
    examples = [
        Example(doc["prompt"], doc["reference"], doc["document"], json.loads(doc["columns"]))
        for doc, _ in ordered
    ]
    pinned = json.loads(ordered[0][0]["daemon_eval"])
    settings = {name: pinned[name] for name in _SETTINGS_IN_FILES if name in pinned}
    texts = [normalize_text(text) for _, text in ordered]
    return Outputs(numbered(examples), texts, settings=settings)


def _from_rows(
    rows: Sequence[DataRow], columns: OutputColumns, source: str, notes: Sequence[str] = ()
) -> Outputs:
    used = (columns.prompt, columns.reference, columns.text)
    examples, texts, broken = [], [], 0
    for number, row in enumerate(rows):
        others = without_fields(row, filter(None, used))
        cells = [field.text(row) if field else "" for field in used]
        broken += any(map(has_lone_surrogate, cells))
        prompt, reference, text = map(normalize_text, cells)
        check_prompt(prompt)
        name = columns.document and columns.document.text(row)
        document = digest(name or prompt_key(opening(prompt), reference, others) or number)
        examples.append(Example(prompt, reference, document, to_json_value(others)))
        texts.append(None if columns.text.is_missing(row) else text)
    if broken:
        notes = [*notes, f"{source}: {broken} rows hold half a character, which is read as \ufffd."]
    has_references = any(example.reference.strip() for example in examples)
    return Outputs(numbered(examples), texts, has_references, notes=notes)
