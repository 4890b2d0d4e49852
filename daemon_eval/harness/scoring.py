"""`score`: the table for texts that were made elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from daemon_eval.corpus.outputs import Fields, Outputs, outputs_of, read_outputs
from daemon_eval.errors import UserError
from daemon_eval.harness.columns import Columns
from daemon_eval.harness.folder import check_free
from daemon_eval.harness.rescoring import rescore
from daemon_eval.harness.results import Results
from daemon_eval.harness.settings import OF_THE_CORPUS, Settings, agreed, complete, refuse
from daemon_eval.harness.setup import open_context, specs, with_given_rules
from daemon_eval.harness.table import Table
from daemon_eval.metric import Text

_LONGEST_DEFAULT = 256
_UNUSED = ("decoders", "constraints", "seed", "seeds", "tune", *OF_THE_CORPUS)


def score(
    texts: Sequence[str] | Mapping[str, Sequence[str]],
    prompts: Sequence[str],
    references: Sequence[str] | None = None,
    documents: Sequence[object] | None = None,
    **given: Unpack[Settings],
) -> Results:
    """Score continuations of `prompts`: one list of texts, or several by name.

    `documents` says which prompts share a source, for the intervals.
    """
    refuse("score", given, _UNUSED)
    named = texts if isinstance(texts, Mapping) else {"texts": texts}
    rows = {name: outputs_of(own, prompts, references, documents) for name, own in named.items()}
    return score_outputs(rows, given)


def score_files(
    files: str | Path | Sequence[str | Path],
    prompt_field: str | None = None,
    reference_field: str | None = None,
    text_field: str | None = None,
    document_field: str | None = None,
    quoted: bool = True,
    **given: Unpack[Settings],
) -> Results:
    """A row from each file, or every row of runs' folders, which bring their own settings.

    `quoted` is false for tables in which quotation marks are plain text.
    """
    encoding = given.pop("encoding", None) or "utf-8"
    refuse("score", given, _UNUSED)
    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if paths and all(path.is_dir() for path in paths):
        return rescore([Results.load(path) for path in paths], given)
    if any(path.is_dir() for path in paths):
        raise UserError("Give score either files or runs' folders, not both.")
    fields = Fields(prompt_field, reference_field, text_field, document_field)
    rows = {str(path): read_outputs(path, fields, encoding, quoted) for path in paths}
    return score_outputs(rows, given)


def score_outputs(rows: Mapping[str, Outputs], given: Settings) -> Results:
    if not rows:
        raise UserError("There are no texts to score.")
    first = next(iter(rows.values()))
    pinned = agreed([each.settings for each in rows.values()], given)
    settings = complete(pinned | given)
    check_free(settings["out"])
    context = open_context(settings)
    columns = Columns(specs(context.registry, "metric", settings["metrics"]), context)
    rows = {name: outputs.in_order_of(first, name) for name, outputs in rows.items()}

    notes = []
    for name in rows:
        rows[name], mended = rows[name].mended()
        notes += [f"{name}: {note}" for note in mended]
        if rows[name].blank_rows:
            notes.append(f"Skipped in {name}: {rows[name].blank_rows} empty.")
    is_given = "max_new_tokens" in pinned | given
    limit = settings["max_new_tokens"] if is_given else _LONGEST_DEFAULT
    tokenizer = context.tokenizer
    cut = {name: tokenizer.cut_all(outputs.texts, limit) for name, outputs in rows.items()}
    if not is_given:
        if all(cut[name] == list(outputs.texts) for name, outputs in rows.items()):
            limit = max(1, *(max(tokenizer.count(texts)) for texts in cut.values()))
        notes.append(f"Texts and references are cut to {limit} tokens. --max-new-tokens sets that.")
    context = with_given_rules(context, settings | {"max_new_tokens": limit})
    columns.check(context)
    if not first.has_references:
        notes.append("With no references, there is no human row, MAUVE or Δref.")

    uncut = [example.reference for example in first.examples]
    references = tokenizer.cut_all(uncut, limit)
    examples = [replace(e, reference=r) for e, r in zip(first.examples, references, strict=True)]
    shown = [reference if first.has_references else None for reference in references]

    def as_texts(outputs: Outputs, texts: Sequence[str]) -> list[Text]:
        sides = zip(outputs.examples, texts, shown, outputs.texts, strict=True)
        return [
            Text(e.prompt, text, reference, e.columns, None, None, whole, e.reference)
            for e, text, reference, whole in sides
        ]

    human = as_texts(replace(first, texts=uncut), references)
    record = {
        **{name: settings.get(name) for name in ("tokenizer", "evaluator", "encoder", "system")},
        "model": context.model.name,
        "generator": {"texts": "given"},
        "metrics": list(columns.shown),
        "max_new_tokens": limit,
        "chat": context.request.chat,
    }
    with context.work.executor:
        table = Table(columns, examples, context, first.has_references, human)
        for name, outputs in rows.items():
            table.add(name, {None: as_texts(outputs, cut[name])})
        results = table.results(record, notes)
    if settings["out"] is not None:
        results.save(settings["out"])
    return results
