"""Texts that a system has already generated, with their prompts and references."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from daemon_eval.api.example import Example, numbered
from daemon_eval.api.reasoning import answer_of
from daemon_eval.corpus.cleaning import answers_in
from daemon_eval.corpus.fields import Row
from daemon_eval.corpus.opening import format_of
from daemon_eval.corpus.output_fields import Fields, OutputLayout
from daemon_eval.corpus.padding import without_padding
from daemon_eval.corpus.plain import plain
from daemon_eval.corpus.rows import read_rows
from daemon_eval.corpus.tidy import has_half_character, tidy
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError, excerpt
from daemon_eval.util.limits import check_prompt

# What a file may say of how it is scored. Plugins and backends are code, so never those.
_PINNABLE = ("model", "encoder", "metrics", "max_new_tokens")


@dataclass(frozen=True)
class Outputs:
    """One system's texts. A text is None where the system gave none, as after a failed request."""

    examples: Sequence[Example]
    texts: Sequence[str | None]
    has_references: bool = True
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()  # on how they were read

    def cleaned(self, name: str, echo: bool | None) -> "Outputs":
        """Leave only the answer in each text."""
        prompts = [example.prompt for example in self.examples]
        references = [answer_of(without_padding(e.reference)) or e.reference for e in self.examples]
        texts, notes = answers_in([text or "" for text in self.texts], prompts, echo, name)
        if failed := self.texts.count(None):
            notes.append(f"{failed} rows have no text, as after a failed request.")
        return replace(
            self,
            examples=[
                replace(e, reference=r) for e, r in zip(self.examples, references, strict=True)
            ],
            texts=[old if old is None else new for old, new in zip(self.texts, texts, strict=True)],
            notes=[*self.notes, *(f"{name}: {note}" for note in notes)],
        )

    def only(self, places: Sequence[int]) -> "Outputs":
        examples, texts = [self.examples[at] for at in places], [self.texts[at] for at in places]
        return replace(self, examples=examples, texts=texts)

    def in_order_of(self, first: "Outputs", name: str) -> "Outputs":
        """Rows of one table answer the same prompts, against the same references."""
        if self is first:
            return self
        own, wanted = self._places(), first._places()
        for prompt, _ in sorted(own.keys() ^ wanted.keys()):
            raise UserError(
                f"{name} and the first system differ in their prompts, such as {excerpt(prompt)}. "
                "Score them one at a time."
            )
        ordered = self.only([own[key] for key in wanted])
        for mine, theirs in zip(ordered.examples, first.examples, strict=True):
            if self.has_references and mine.reference != theirs.reference:
                raise UserError(
                    f"{name} and the first system differ in the reference for "
                    f"{excerpt(mine.prompt)}. Score them one at a time."
                )
        return ordered

    def _places(self) -> dict[tuple[str, int], int]:
        places, seen = {}, Counter[str]()
        for place, example in enumerate(self.examples):
            key = _identity(example.prompt, example.reference, example.columns)
            places[key, seen[key]] = place
            seen[key] += 1
        return places


def _identity(prompt: str, reference: str, columns: Mapping[str, Any]) -> str:
    """A batch API returns its replies in any order, with `custom_id` in place of the prompt."""
    return prompt or str(columns.get("custom_id", reference))


def outputs_of(
    texts: Sequence[str | None],
    prompts: Sequence[str],
    references: Sequence[str] | None,
    documents: Sequence[object] | None,
) -> Outputs:
    given = {"text": texts, "prompt": prompts, "reference": references, "document": documents}
    lists = {name: values for name, values in given.items() if values is not None}
    if any(isinstance(v, str) for v in lists.values()) or len(set(map(len, lists.values()))) > 1:
        raise UserError(f"Give lists of one length, with a {', a '.join(lists)} for each example.")
    rows = [
        Row(dict(zip(lists, cells, strict=True)), f"Example {number}")
        for number, cells in enumerate(zip(*lists.values(), strict=True))
    ]
    if not rows:
        raise UserError("The list holds no texts to score.")
    return _tabled(rows, OutputLayout.of(rows, Fields(**{name: name for name in lists})), "texts")


def read_outputs(
    path: Path, fields: Fields, encoding: str, quoted: bool = True
) -> dict[str | None, Outputs]:
    """Read a table, or lm-eval's samples of one of our tasks.

    The keys are the values of the column `fields.by`. Without that column, the one key is None.
    """
    if format_of(path) == "txt":
        raise UserError(
            f"{path} has no prompts. Give a table with a prompt and a text in each row."
        )
    names = [name for name in vars(fields).values() if name]
    every_row = list(read_rows(path, encoding, names=names, quoted=quoted))
    if not (rows := [row for row in every_row if not row.is_blank]):
        raise UserError(f"{path} holds no texts to score.")
    if isinstance(doc := rows[0].get("doc"), dict) and "daemon_eval" in doc:
        outputs = task_outputs((row["doc"], row["filtered_resps"][0]) for row in rows)
        return {None: replace(outputs, notes=[f"Read {path} as lm-eval's samples."])}
    if {"row", "scores"} <= rows[0].keys():
        raise UserError(f"{path} holds several rows of a run. Give its folder, {path.parent}.")

    layout = OutputLayout.of(rows, fields)
    notes = [f"Read in {path}: {layout}."]
    if blank := len(every_row) - len(rows):
        notes.append(f"Skipped in {path}: {blank} empty.")
    if fields.by is None:
        notes += [f"{path}: {note}" for note in layout.pooled_columns(rows, str(path))]
    systems = defaultdict[str | None, list[Row]](list)
    for row in rows:
        if (system := tidy(layout.by.text(row)).strip() if layout.by else None) == "":
            raise UserError(f"{row.where} names no system in {layout.by}. Fill it in.")
        systems[system].append(row)
    return {system: _tabled(own, layout, str(path), notes) for system, own in systems.items()}


def task_outputs(answers: Iterable[tuple[Mapping[str, Any], str]]) -> Outputs:
    """From the documents of our lm-eval tasks, each with the model's text."""
    ordered = sorted(answers, key=lambda answer: answer[0]["index"])
    examples = [
        Example(doc["prompt"], doc["reference"], doc["document"], json.loads(doc["columns"]))
        for doc, _ in ordered
    ]
    pinned = json.loads(ordered[0][0]["daemon_eval"])
    settings = {name: pinned[name] for name in _PINNABLE if name in pinned}
    return Outputs(numbered(examples), [tidy(text) for _, text in ordered], True, settings)


def _tabled(
    rows: Sequence[Row], layout: OutputLayout, source: str, notes: Sequence[str] = ()
) -> Outputs:
    used = (layout.prompt, layout.reference, layout.text)
    examples, texts, damaged = [], [], 0
    for number, row in enumerate(rows):
        columns = row
        for each in filter(None, used):
            columns = each.removed_from(columns)
        cells = [each.text(row) if each else "" for each in used]
        damaged += any(map(has_half_character, cells))
        prompt, reference, text = map(tidy, cells)
        check_prompt(prompt)
        named = layout.document and layout.document.text(row)
        document = digest(named or _identity(prompt, reference, columns) or number)
        examples.append(Example(prompt, reference, document, plain(columns)))
        texts.append(None if layout.text.is_missing(row) else text)
    if damaged:
        notes = [
            *notes,
            f"{source}: {damaged} rows hold half a character, which is read as \ufffd.",
        ]
    has_references = any(example.reference.strip() for example in examples)
    return Outputs(numbered(examples), texts, has_references, notes=notes)
