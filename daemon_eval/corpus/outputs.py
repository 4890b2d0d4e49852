"""Texts that a system has already generated, with their prompts and references."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from daemon_eval.corpus.fields import Field, Row, find_field, usual_field
from daemon_eval.corpus.opening import format_of
from daemon_eval.corpus.plain import plain
from daemon_eval.corpus.rows import read_rows
from daemon_eval.corpus.tidy import tidy
from daemon_eval.digest import digest
from daemon_eval.errors import UserError, excerpt
from daemon_eval.example import Example, numbered
from daemon_eval.limits import check_prompt

# What a file may say of how it is scored. Plugins and backends are code, so never those.
_PINNABLE = ("model", "encoder", "metrics", "max_new_tokens")


@dataclass(frozen=True)
class Fields:
    prompt: str | None = None
    reference: str | None = None
    text: str | None = None
    document: str | None = None


@dataclass(frozen=True)
class Outputs:
    examples: Sequence[Example]
    texts: Sequence[str]
    has_references: bool = True
    settings: Mapping[str, Any] = field(default_factory=dict)
    blank_rows: int = 0  # that were skipped

    def mended(self) -> tuple["Outputs", list[str]]:
        """With the marks undone that some tools leave on every text, and a note of each."""
        texts, prompts, notes = self.texts, [example.prompt for example in self.examples], []
        if all(p.strip() and t.startswith(p) for p, t in zip(prompts, texts, strict=True)):
            texts = [text.removeprefix(p) for p, text in zip(prompts, texts, strict=True)]
            notes.append("every text starts with its prompt, which was left out.")
        spaced = [example.reference.startswith(" ") for example in self.examples]
        if 2 * sum(spaced) > len(spaced) and not any(text.startswith(" ") for text in texts):
            lost = [own and text[:1].isalnum() for own, text in zip(spaced, texts, strict=True)]
            texts = [" " * space + text for space, text in zip(lost, texts, strict=True)]
            notes += [
                "no text starts with a space as the references do, so it was put back."
            ] * any(lost)
        elif 2 * sum(
            bool(re.fullmatch("[!-~][0-9A-Za-z]", p[-1:] + t[:1]))
            for p, t in zip(prompts, texts, strict=True)
        ) > len(texts):
            notes.append(
                "most texts follow their prompt with no space. If they continue it, add one."
            )
        return replace(self, texts=texts), notes

    def in_order_of(self, first: "Outputs", name: str) -> "Outputs":
        """Rows of one table answer the same prompts, against the same references."""
        if self is first:
            return self
        own = {(e.prompt, e.repeat): at for at, e in enumerate(self.examples)}
        wanted = [(e.prompt, e.repeat) for e in first.examples]
        for prompt, _ in sorted(own.keys() ^ set(wanted)):
            raise UserError(
                f"{name} and the first file differ in their prompts, such as {excerpt(prompt)}. "
                "Score them one at a time."
            )
        examples = [self.examples[own[key]] for key in wanted]
        for mine, theirs in zip(examples, first.examples, strict=True):
            if self.has_references and mine.reference != theirs.reference:
                raise UserError(
                    f"{name} and the first file differ in the reference for "
                    f"{excerpt(mine.prompt)}. Score them one at a time."
                )
        return replace(self, examples=examples, texts=[self.texts[own[key]] for key in wanted])


def outputs_of(
    texts: Sequence[str],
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
    return _tabled(rows, Fields(document="document" if documents is not None else None), "The list")


def read_outputs(path: Path, fields: Fields, encoding: str, quoted: bool = True) -> Outputs:
    """From a table, or from lm-eval's samples of one of our tasks."""
    if format_of(path) == "txt":
        raise UserError(
            f"{path} has no prompts. Give a table with a prompt and a text in each row."
        )
    names = [name for name in vars(fields).values() if name]
    every_row = list(read_rows(path, encoding, names=names, quoted=quoted))
    rows = [row for row in every_row if not row.is_blank]
    if rows and isinstance(doc := rows[0].get("doc"), dict) and "daemon_eval" in doc:
        return task_outputs((row["doc"], row["filtered_resps"][0]) for row in rows)
    if rows and {"row", "scores"} <= rows[0].keys():
        raise UserError(f"{path} holds several rows of a run. Give its folder, {path.parent}.")
    return replace(_tabled(rows, fields, str(path)), blank_rows=len(every_row) - len(rows))


def task_outputs(answers: Iterable[tuple[Mapping[str, Any], str]]) -> Outputs:
    """From the documents of our lm-eval tasks, each with the model's text."""
    ordered = sorted(answers, key=lambda answer: answer[0]["index"])
    examples = [
        Example(doc["prompt"], doc["reference"], doc["document"], json.loads(doc["columns"]))
        for doc, _ in ordered
    ]
    pinned = json.loads(ordered[0][0]["daemon_eval"])
    settings = {name: pinned[name] for name in _PINNABLE if name in pinned}
    settings["backend"] = "transformers:dtype=float32"
    return Outputs(numbered(examples), [text for _, text in ordered], True, settings)


def _tabled(rows: Sequence[Row], fields: Fields, source: str) -> Outputs:
    if not rows:
        raise UserError(f"{source} holds no texts to score.")
    first = rows[0]
    prompt = find_field(first, "prompt", fields.prompt)
    text = (not fields.text and usual_field(first, "output")) or find_field(
        first, "text", fields.text
    )
    if fields.reference:
        reference: Field | None = find_field(first, "reference", fields.reference)
    else:
        reference = usual_field(Row(text.removed_from(first), first.where), "reference")
    document = find_field(first, "document", fields.document) if fields.document else None
    examples = []
    for row in rows:
        columns = row
        for used in filter(None, (prompt, text, reference)):
            columns = used.removed_from(columns)
        start, human = tidy(prompt.text(row)), tidy(reference.text(row)) if reference else ""
        check_prompt(start)
        if reference and not human.strip():
            raise UserError(f"{row.where} has no reference. Give it one, or remove the row.")
        source_id = digest((document and document.text(row)) or start)
        examples.append(Example(start, human, source_id, plain(columns)))
    texts = [tidy(text.text(row)) for row in rows]
    return Outputs(numbered(examples), texts, reference is not None)
