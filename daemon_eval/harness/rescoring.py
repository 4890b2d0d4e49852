"""Scoring finished runs again, on the very texts and tokens that they drew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.api.example import Example
from daemon_eval.api.text import Text
from daemon_eval.harness.loading import open_context, specs, with_given_rules
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.plan import Plan
from daemon_eval.harness.settings import Settings, agreed, complete
from daemon_eval.harness.system import Generations, GivenTexts
from daemon_eval.results.folder import check_free
from daemon_eval.results.results import OPTIONAL_KEYS, Results, Row
from daemon_eval.util.errors import UserError

# Plugins and backends are code, so a stored run never chooses those.
_INHERITED = ("encoder", "metrics", "max_new_tokens", "chat", "system", "template_options")
_KEPT = ("model", "generated_tokens", "seconds", "perplexity", "fit", "tuning", "aims", "kl")


def load_stored(runs: Sequence[Results], given: Settings) -> Plan:
    """Plan one table of all the runs' rows, so that they are tested against each other."""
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
    columns = MetricSuite(specs(context.registry, "metric", settings["metrics"]), context)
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
    systems = []
    for run in runs:
        own_tokens = run.settings["model"] == context.model.name
        for row in (row for row in run.rows if row.name != "reference"):
            by_seed = {
                seed: [_text(text, own_tokens) for text in texts]
                for seed, texts in _draws(run, row).items()
            }
            name = row.name if one_model else f"{run.settings['model']}: {row.name}"
            systems.append(
                GivenTexts(name, Generations(by_seed, {k: getattr(row, k) for k in _KEPT}))
            )
    return Plan(
        context=context,
        metrics=columns,
        systems=systems,
        examples=examples,
        references=[_text(text, own_tokens=False) for text in stored.get(None, ())]
        * (first.rows[0].name == "reference"),
        record=record,
        fit_size=first.settings.get("fit_size"),
        out=context.folder,
    )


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
