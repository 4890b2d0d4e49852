"""`score`: the table for texts that were made elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from daemon_eval.api.text import Text
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.corpus.cleaning import with_leading_spaces
from daemon_eval.corpus.output_fields import Fields
from daemon_eval.corpus.outputs import Outputs, outputs_of, read_outputs
from daemon_eval.corpus.tidy import set_apart
from daemon_eval.harness.loading import open_context, specs, with_given_rules
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.pipeline import evaluate
from daemon_eval.harness.plan import Plan
from daemon_eval.harness.rescoring import load_stored
from daemon_eval.harness.settings import OF_THE_CORPUS, Settings, agreed, complete, refuse
from daemon_eval.harness.system import Generations, GivenTexts
from daemon_eval.harness.token_limit import limit_run_into
from daemon_eval.results.folder import check_free
from daemon_eval.results.results import Results
from daemon_eval.runtime.presets import EXACT_BACKEND
from daemon_eval.util.errors import UserError
from daemon_eval.util.limits import NO_LIMIT, check_text

_RECORDED = ("tokenizer", "evaluator", "encoder", "system", "template_options")
_UNUSED = ("decoders", "constraints", "seed", "seeds", "tune", *OF_THE_CORPUS)


def score(
    texts: Sequence[str | None] | Mapping[str, Sequence[str | None]],
    prompts: Sequence[str],
    references: Sequence[str] | None = None,
    documents: Sequence[object] | None = None,
    echo: bool | None = None,
    **given: Unpack[Settings],
) -> Results:
    """Score continuations of `prompts`: one list of texts, or several by name.

    `documents` says which prompts share a source, for the intervals. A text of None is missing.
    `echo` says whether each text starts with a copy of its prompt, where the texts do not show it.
    """
    refuse("score", given, _UNUSED)
    named = texts if isinstance(texts, Mapping) else {"texts": texts}
    rows = {name: outputs_of(own, prompts, references, documents) for name, own in named.items()}
    return evaluate(load_outputs(rows, given, echo))


def score_files(
    files: str | Path | Sequence[str | Path],
    prompt_field: str | None = None,
    reference_field: str | None = None,
    text_field: str | None = None,
    document_field: str | None = None,
    quoted: bool = True,
    by: str | None = None,
    echo: bool | None = None,
    **given: Unpack[Settings],
) -> Results:
    """A row from each file, or every row of runs' folders, which bring their own settings.

    `quoted` is false for tables in which quotation marks are plain text. `by` names a column
    whose values each get a row. `echo` is as for `score`.
    """
    encoding = given.pop("encoding", None) or "utf-8"
    refuse("score", given, _UNUSED)
    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if paths and all(path.is_dir() for path in paths):
        return evaluate(load_stored([Results.load(path) for path in paths], given))
    if any(path.is_dir() for path in paths):
        raise UserError("Give score either files or runs' folders, not both.")
    fields, rows = Fields(prompt_field, reference_field, text_field, document_field, by), {}
    for path in paths:
        for system, outputs in read_outputs(path, fields, encoding, quoted).items():
            # A system alone names its row, unless it could be taken for another.
            if system and system != "reference" and len(paths) == 1:
                rows[system] = outputs
            else:
                rows[f"{path}: {system}" if system else str(path)] = outputs
    return evaluate(load_outputs(rows, given, echo))


def load_outputs(rows: Mapping[str, Outputs], given: Settings, echo: bool | None = None) -> Plan:
    """Clean and align the systems' texts, settle their length, and check the metrics."""
    if "reference" in rows:
        raise UserError("The table has a row named 'reference' already. Choose another name.")
    if not rows:
        raise UserError("There are no texts to score.")
    pinned = agreed([each.settings for each in rows.values()], given)
    # A task's figures must not depend on the machine's fastest precision.
    exact: Settings = {"backend": EXACT_BACKEND} if pinned else {}
    settings = complete(exact | pinned | given)
    check_free(settings["out"])
    context = open_context(settings)
    columns = MetricSuite(specs(context.registry, "metric", settings["metrics"]), context)
    rows, notes = _aligned(rows, echo)
    first, tokenizer = next(iter(rows.values())), context.tokenizer
    human = [example.reference for example in first.examples]
    texts = {name: [text or "" for text in outputs.texts] for name, outputs in rows.items()}
    references, prompts = human, [example.prompt for example in first.examples]
    if not with_given_rules(context, settings).request.chat:
        references = set_apart(prompts, human)
        for name, own in texts.items():
            texts[name] = with_leading_spaces(own, prompts, references)
            if texts[name] != own:
                notes.append(f"{name}: a space was put between each prompt and its text.")

    if "max_new_tokens" in pinned | given:
        limit = human_limit = settings["max_new_tokens"]
        texts = {name: tokenizer.cut_all(own, limit) for name, own in texts.items()}
        notes.append(f"Texts and references are cut to {limit} tokens.")
    else:
        limit, human_limit = _limits(list(texts.values()), references, tokenizer, notes)
    context = with_given_rules(context, settings | {"max_new_tokens": limit})
    columns.check(context)
    if not first.has_references:
        notes.append("With no references, there is no human row, MAUVE or Δref.")
    references = tokenizer.cut_all(references, human_limit)
    examples = [replace(e, reference=r) for e, r in zip(first.examples, references, strict=True)]
    # lm-eval's model writes past the limit only in case its tokens are finer than ours.
    keeps_whole = "max_new_tokens" not in pinned

    def as_texts(outputs: Outputs, cut: Sequence[str]) -> list[Text]:
        return [
            Text(
                example.prompt,
                text,
                reference if first.has_references else None,
                example.columns,
                uncut=whole if keeps_whole and whole != text else None,
                uncut_reference=whole_reference if whole_reference != reference else None,
                failed=whole is None,
            )
            for example, text, whole, reference, whole_reference in zip(
                outputs.examples, cut, outputs.texts, references, human, strict=True
            )
        ]

    record = {
        **{name: settings.get(name) for name in _RECORDED},
        "model": context.model.name,
        "generator": {"texts": "given"},
        "metrics": list(columns.shown),
        "max_new_tokens": limit,
        "chat": context.request.chat,
    }
    systems = [
        GivenTexts(name, Generations({None: as_texts(outputs, texts[name])}))
        for name, outputs in rows.items()
    ]
    human_row = as_texts(replace(first, texts=human), references) if first.has_references else []
    return Plan(
        context=context,
        metrics=columns,
        systems=systems,
        examples=examples,
        references=human_row,
        record=record,
        notes=notes,
        out=context.folder,
    )


def _aligned(
    rows: Mapping[str, Outputs], echo: bool | None
) -> tuple[dict[str, Outputs], list[str]]:
    """Return each system's answers to the same examples, and notes on how they were read."""
    first = next(iter(rows.values()))
    kept = [at for at, e in enumerate(first.examples) if e.reference.strip()]
    kept = kept or list(range(len(first.examples)))
    aligned = {
        name: outputs.in_order_of(first, name).only(kept).cleaned(name, echo)
        for name, outputs in rows.items()
    }
    notes = list(dict.fromkeys(note for outputs in aligned.values() for note in outputs.notes))
    if skipped := len(first.examples) - len(kept):
        notes.append(f"Skipped for every system: {skipped} rows with an empty reference.")
    return aligned, notes


def _limits(
    systems: Sequence[Sequence[str]], human: Sequence[str], tokenizer: Tokenizer, notes: list[str]
) -> tuple[int, int]:
    """Return the limit that the texts surely ran into, and the one to cut the references to."""
    check_text(max((text for texts in (*systems, human) for text in texts), key=len))
    if not (found := limit_run_into(systems, tokenizer)):
        return NO_LIMIT, NO_LIMIT
    if max(tokenizer.count(human)) > found.tokens:
        notes.append(
            f"The texts break off at about {found.tokens} tokens, so the references are cut to "
            "that. --max-new-tokens sets a limit for both."
        )
    return found.tokens if found.is_exact else NO_LIMIT, found.tokens
