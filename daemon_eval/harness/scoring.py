"""`score` makes the table for texts that were generated elsewhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from daemon_eval.corpus.outputs.columns import ColumnNames
from daemon_eval.corpus.outputs.reading import outputs_of, read_outputs
from daemon_eval.corpus.outputs.system import Outputs
from daemon_eval.corpus.where import read_where
from daemon_eval.harness.aligned_texts import AlignedTexts
from daemon_eval.harness.columns import column_specs
from daemon_eval.harness.loading import open_context, with_given_rules
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.pipeline import evaluate
from daemon_eval.harness.plan import Plan
from daemon_eval.harness.rescoring import load_stored
from daemon_eval.harness.settings import RUN_SETTINGS, Settings, complete, merge_stored, refuse
from daemon_eval.harness.system import Generations, GivenTexts
from daemon_eval.results.folder import check_overwrite
from daemon_eval.results.results import Results
from daemon_eval.runtime.presets import EXACT_BACKEND
from daemon_eval.util.errors import UserError

_RECORDED = ("tokenizer", "evaluator", "encoder", "featurisers", "system", "template_options")


def score(
    texts: Sequence[str | None] | Mapping[str, Sequence[str | None]],
    prompts: Sequence[Any],
    references: Sequence[str] | None = None,
    documents: Sequence[object] | None = None,
    echo: bool | None = None,
    **given: Unpack[Settings],
) -> Results:
    """Score texts that were generated elsewhere, and compare them with human references.

    Args:
        texts: A continuation of each prompt, or several such lists by the name of their row.
            A text of None is missing, as after a failed request.
        prompts: The prompts that the texts continue. Each is a text or a list of messages.
        references: What a person wrote for each prompt. Without them there is no human row.
        documents: A label for each prompt's source. Prompts that share one are not independent,
            and the intervals allow for that.
        echo: Whether each text starts with a copy of its prompt. By default that is detected.
        **given: The `Settings` of scoring, such as `metrics`, `model` and `out`. Texts are read
            whole, unless `max_new_tokens` is given.

    Raises:
        UserError: The lists or the settings cannot be used.
    """
    refuse("score", given, RUN_SETTINGS)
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
    """Score the texts in files, or score finished runs again.

    A field that is not named is found by its usual names. An empty name says that there is none.

    Args:
        files: Files, each of which gives a row. Or else the folders of runs, which bring all their
            rows and their own settings.
        prompt_field: The column that holds the prompt.
        reference_field: The column that holds the human text.
        text_field: The column that holds the generated text.
        document_field: The column that names the prompt's source, for the intervals.
        quoted: False for a table in which quotation marks are plain text.
        by: A column whose values each get a row of their own.
        echo: Whether each text starts with a copy of its prompt. By default that is detected.
        **given: The `Settings` that `score` takes, the files' `encoding`, and `where`.

    Raises:
        UserError: The files or the settings cannot be used.
    """
    encoding = given.pop("encoding", None) or "utf-8"
    where = read_where(given.pop("where", None))
    refuse("score", given, RUN_SETTINGS)
    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if paths and all(path.is_dir() for path in paths):
        return evaluate(load_stored([Results.load(path) for path in paths], given, where))
    if any(path.is_dir() for path in paths):
        raise UserError("Give score either files or runs' folders, not both.")
    fields, rows = ColumnNames(prompt_field, reference_field, text_field, document_field, by), {}
    for path in paths:
        for system, outputs in read_outputs(path, fields, encoding, quoted, where).items():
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
    # lm-eval's samples bring their task's settings, and must not depend on a machine's precision.
    of_task = merge_stored([each.settings for each in rows.values()], given)
    exact: Settings = {"backend": EXACT_BACKEND} if of_task else {}
    settings = complete(exact | of_task | given)
    if settings["chat"] is None and any(each.is_chat for each in rows.values()):
        settings["chat"] = True
    check_overwrite(settings["out"])
    context = with_given_rules(open_context(settings), settings)
    names = column_specs(of_task | given, settings, context, replies=context.request.chat)
    metrics = MetricSuite(names, context)

    aligned = AlignedTexts(rows, echo)
    if not context.request.chat:
        aligned.add_spaces()
    if "max_new_tokens" in of_task | given:
        limit = settings["max_new_tokens"]
        aligned.cut(limit, context.tokenizer)
    else:
        limit = aligned.match_reference_length(context.tokenizer)
    context = with_given_rules(context, settings | {"max_new_tokens": limit})
    metrics.check(context)

    # lm-eval's model writes past the limit only in case its tokens are finer than ours.
    keep_uncut = "max_new_tokens" not in of_task
    if not (references := aligned.reference_texts(keep_uncut)):
        aligned.notes.append(
            "With no references, there is no human row, and no column that needs one."
        )
    return Plan(
        context=context,
        metrics=metrics,
        systems=[
            GivenTexts(name, Generations({None: aligned.system_texts(name, keep_uncut)}))
            for name in rows
        ],
        examples=aligned.examples(),
        references=references,
        record={
            **{name: settings.get(name) for name in _RECORDED},
            "model": context.model.name,
            "generator": {"texts": "given"},
            "metrics": list(metrics.shown),
            "max_new_tokens": limit,
            "chat": context.request.chat,
        },
        notes=aligned.notes,
    )
