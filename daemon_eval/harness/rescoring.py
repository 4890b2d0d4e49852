"""Scoring finished runs again, on the very texts and tokens that they drew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.errors import UserError
from daemon_eval.example import Example
from daemon_eval.harness.columns import Columns
from daemon_eval.harness.folder import check_free
from daemon_eval.harness.results import Results, Row
from daemon_eval.harness.settings import Settings, agreed, complete
from daemon_eval.harness.setup import open_context, specs, with_given_rules
from daemon_eval.harness.table import OPTIONAL_KEYS, Table
from daemon_eval.metric import Text

# Plugins and backends are code, so a stored run never chooses those.
_INHERITED = ("encoder", "metrics", "max_new_tokens", "chat", "system", "template_options")
_KEPT = ("model", "generated_tokens", "seconds", "perplexity", "fit", "tuning", "aims", "kl")


def rescore(runs: Sequence[Results], given: Settings) -> Results:
    """One table of all their rows, which are tested against each other."""
    first = runs[0]
    if any(run.examples != first.examples for run in runs):
        raise UserError(
            "These runs differ in their prompts, references or length. Score them one at a time. "
            "To compare models, run each with the same --tokenizer."
        )
    if (
        given.get("max_new_tokens", first.settings["max_new_tokens"])
        != first.settings["max_new_tokens"]
    ):
        raise UserError("A run is scored at its own length. Leave out --max-new-tokens.")
    one_model = len({run.settings["model"] for run in runs}) == 1
    settings = complete(agreed([_pinned(run.settings, one_model) for run in runs], given) | given)
    check_free(settings["out"])
    context = with_given_rules(
        open_context(settings), settings, first.settings.get("prompt_tokens") is None
    )
    columns = Columns(specs(context.registry, "metric", settings["metrics"]), context)
    columns.check(context)

    stored = _draws(first, first.rows[0])
    examples = [
        Example(text["prompt"], text["reference"] or "", text["document"], text["columns"])
        for text in next(iter(stored.values()))
    ]
    record = {
        **(first.settings if one_model else {"generator": {"texts": "given"}}),
        **{key: settings.get(key) for key in ("model", "tokenizer", "evaluator", *_INHERITED)},
        "metrics": list(columns.shown),
    }
    with context.work.executor:
        human = [_text(text, own_tokens=False) for text in next(iter(stored.values()))]
        table = Table(columns, examples, context, first.rows[0].name == "reference", human)
        for run in runs:
            own_tokens = run.settings["model"] == context.model.name
            for row in (row for row in run.rows if row.name != "reference"):
                draws = {
                    seed: [_text(text, own_tokens) for text in texts]
                    for seed, texts in _draws(run, row).items()
                }
                name = row.name if one_model else f"{run.settings['model']}: {row.name}"
                table.add(table.unused(name), draws, **{key: getattr(row, key) for key in _KEPT})
        results = table.results(record, [], first.settings.get("fit_size"))
    if settings["out"] is not None:
        results.save(settings["out"])
    return results


def _pinned(settings: Mapping[str, Any], one_model: bool) -> dict[str, Any]:
    """A run's own model is its tokenizer and evaluator, unless it pinned others."""
    own = None if one_model else settings["model"]
    judges = {name: settings.get(name) or own for name in ("tokenizer", "evaluator")}
    model = {"model": settings["model"]} if one_model else {}
    return {**{name: settings.get(name) for name in _INHERITED}, **judges, **model}


def _draws(run: Results, row: Row) -> dict[int | None, list[Mapping[str, Any]]]:
    found: dict[int | None, list[Mapping[str, Any]]] = {}
    for text in run.texts:
        if text["row"] == row.name:
            found.setdefault(text["seed"], []).append(text)
    return found


def _text(stored: Mapping[str, Any], own_tokens: bool) -> Text:
    text = Text(stored["prompt"], stored["text"], stored["reference"], stored["columns"])
    text = replace(text, **{key: stored[key] for key in OPTIONAL_KEYS if key in stored})
    return replace(text, token_ids=stored["token_ids"]) if own_tokens else text
