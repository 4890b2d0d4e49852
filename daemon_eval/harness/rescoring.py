"""Finished runs are scored again on the very texts and tokens that they drew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.api.conversation import stored_prompt
from daemon_eval.api.example import Example
from daemon_eval.api.text import Text
from daemon_eval.corpus.where import Where, matching
from daemon_eval.harness.columns import checks_answers, column_specs, suites
from daemon_eval.harness.loading import open_context, with_given_rules
from daemon_eval.harness.plan import Plan
from daemon_eval.harness.records import Record
from daemon_eval.harness.settings import Settings, complete, merge_stored
from daemon_eval.harness.system import Generations, GivenTexts
from daemon_eval.results.folder import check_overwrite
from daemon_eval.results.results import OPTIONAL_TEXT_KEYS, Results
from daemon_eval.util.errors import UserError

# Plugins and backends are code, so a stored run never chooses those.
_INHERITED = (
    *("encoder", "featurisers", "metrics"),
    *("max_new_tokens", "chat", "system", "template_options"),
)
_ROW_FIELDS = ("model", "generated_tokens", "seconds", "perplexity", "fit", "tuning", "aims", "kl")


def load_stored(runs: Sequence[Results], given: Settings, where: Where | None = None) -> Plan:
    """Plan one table of all the runs' rows, so that they are tested against each other."""
    picked = list[str]()
    runs = [_only(run, where, picked) for run in runs] if where else runs
    first = runs[0]
    if any(run.examples != first.examples for run in runs):
        raise UserError(
            "These runs differ in their prompts, references or length. Score them one at a time. "
            "To compare models, run each with the same --tokenizer."
        )
    limit = first.settings["max_new_tokens"]
    if given.get("max_new_tokens", limit) != limit:
        raise UserError("A run is scored at its own length. Leave out --max-new-tokens.")
    one_model = len({run.settings["model"] for run in runs}) == 1
    inherited = [_inherited_settings(run.settings, one_model) for run in runs]
    chosen = merge_stored(inherited, given) | given
    settings = complete(chosen)
    check_overwrite(settings["out"])
    pairs = first.settings.get("prompt_tokens") is None
    context = with_given_rules(open_context(settings), settings, pairs)
    asked, notes = _shared_questions(runs)
    seeds = min(len(run.settings.get("seeds", [0])) for run in runs)
    # Stored questions stand for the setting that brought them.
    wanted = settings | {"answers": asked or None}
    names = column_specs(chosen, wanted, context, pairs and "seeds" in first.settings, seeds)
    if notes:
        names = [name for name in names if not checks_answers(name, context)]
    metrics, questions = suites(names, asked, context)
    metrics.check(context)

    stored = _records_by_seed(first.texts, first.rows[0].name)
    examples = _examples(first.texts)
    human = stored[None] if first.rows[0].name == "reference" else []
    record = {
        **(first.settings if one_model else {"generator": {"texts": "given"}}),
        **{key: settings.get(key) for key in ("model", "tokenizer", "evaluator", *_INHERITED)},
        "metrics": names,
    }
    if one_model:
        record["decoders"] = {
            name: spec
            for run in runs[::-1]
            for name, spec in run.settings.get("decoders", {}).items()
        }
    if not questions:
        record = {key: x for key, x in record.items() if key not in ("answers", "questions")}
    systems = []
    for run in runs:
        own_tokens = run.settings["model"] == context.model.name
        for row in (row for row in run.rows if row.name != "reference"):
            by_seed, replies = (
                {
                    seed: [_text(text, own_tokens) for text in texts]
                    for seed, texts in _records_by_seed(records, row.name).items()
                }
                for records in (run.texts, run.answers)
            )
            name = row.name if one_model else f"{run.settings['model']}: {row.name}"
            fields = {key: getattr(row, key) for key in _ROW_FIELDS}
            fields |= {} if row.cut_off is None else {"cut_off": row.cut_off}
            generations = Generations(by_seed, fields, copies=row.copies)
            systems.append(GivenTexts(name, generations, replies))
    return Plan(
        context=context,
        metrics=metrics,
        systems=systems,
        examples=examples,
        references=[_text(text, own_tokens=False) for text in human],
        record=record,
        fit_size=first.settings.get("fit_size"),
        questions=questions,
        notes=[*dict.fromkeys(picked), *notes],
    )


def _only(run: Results, where: Where, notes: list[str]) -> Results:
    """Keep the examples that match, and drop the figures that were taken over all of them."""
    examples = enumerate(_examples(run.texts))
    kept = {at for at, _ in matching(examples, lambda x: x[1].columns, where, "the run", notes)}
    whole: dict[str, Any] = dict.fromkeys(
        ("generated_tokens", "seconds", "perplexity", "kl", "cut_off")
    )
    return replace(
        run,
        texts=[text for text in run.texts if text["example"] in kept],
        rows=[replace(row, **whole) for row in run.rows],
        settings={**run.settings, "eval_size": len(kept), "where": where},
    )


def _shared_questions(runs: Sequence[Results]) -> tuple[list[Example], list[str]]:
    """Return the questions of `--answers` if all the runs had the same ones, or else a note."""
    asked = [_examples(run.answers) for run in runs]
    if all(each == asked[0] for each in asked):
        return asked[0], []
    return [], ["These runs did not all answer the same questions, so no answer is scored."]


def _examples(records: Sequence[Record]) -> list[Example]:
    """Rebuild the examples from the records of the first row and seed."""
    return [
        Example(stored_prompt(text), text["reference"] or "", text["document"], text["columns"])
        for text in records
        if (text["row"], text["seed"]) == (records[0]["row"], records[0]["seed"])
    ]


def _inherited_settings(settings: Mapping[str, Any], one_model: bool) -> dict[str, Any]:
    """Return how a run was scored. Its model was its tokenizer and evaluator by default."""
    own = None if one_model else settings["model"]
    scorers = {name: settings.get(name) or own for name in ("tokenizer", "evaluator")}
    model = {"model": settings["model"]} if one_model else {}
    return {**{name: settings.get(name) for name in _INHERITED}, **scorers, **model}


def _records_by_seed(records: Sequence[Record], row: str) -> dict[int | None, list[Record]]:
    found: dict[int | None, list[Record]] = {}
    for text in records:
        if text["row"] == row:
            found.setdefault(text["seed"], []).append(text)
    return found


def _text(stored: Record, own_tokens: bool) -> Text:
    """Rebuild a stored text. Its token ids hold only for the model that wrote it."""
    text = Text(stored_prompt(stored), stored["text"], stored["reference"], stored["columns"])
    text = replace(text, **{key: stored[key] for key in OPTIONAL_TEXT_KEYS if key in stored})
    return replace(text, token_ids=stored["token_ids"]) if own_tokens else text
