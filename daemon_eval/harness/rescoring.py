"""Finished runs are scored again on the very texts and tokens that they drew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daemon_eval.api.example import Example
from daemon_eval.api.text import Text
from daemon_eval.harness.loading import open_context, specs, with_given_rules
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.plan import Plan
from daemon_eval.harness.settings import Settings, complete, merge_stored
from daemon_eval.harness.system import Generations, GivenTexts
from daemon_eval.results.folder import check_overwrite
from daemon_eval.results.results import OPTIONAL_TEXT_KEYS, Results, Row
from daemon_eval.util.errors import UserError

# Plugins and backends are code, so a stored run never chooses those.
_INHERITED = ("encoder", "metrics", "max_new_tokens", "chat", "system", "template_options")
_ROW_FIELDS = ("model", "generated_tokens", "seconds", "perplexity", "fit", "tuning", "aims", "kl")


def load_stored(runs: Sequence[Results], given: Settings) -> Plan:
    """Plan one table of all the runs' rows, so that they are tested against each other."""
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
    settings = complete(merge_stored(inherited, given) | given)
    check_overwrite(settings["out"])
    pairs = first.settings.get("prompt_tokens") is None
    context = with_given_rules(open_context(settings), settings, pairs)
    metrics = MetricSuite(specs(context.registry, "metric", settings["metrics"]), context)
    metrics.check(context)

    stored = _records_by_seed(first, first.rows[0])
    examples = [
        Example(text["prompt"], text["reference"] or "", text["document"], text["columns"])
        for text in next(iter(stored.values()))
    ]
    human = stored[None] if first.rows[0].name == "reference" else []
    record = {
        **(first.settings if one_model else {"generator": {"texts": "given"}}),
        **{key: settings.get(key) for key in ("model", "tokenizer", "evaluator", *_INHERITED)},
        "metrics": list(metrics.shown),
    }
    systems = []
    for run in runs:
        own_tokens = run.settings["model"] == context.model.name
        for row in (row for row in run.rows if row.name != "reference"):
            by_seed = {
                seed: [_text(text, own_tokens) for text in texts]
                for seed, texts in _records_by_seed(run, row).items()
            }
            name = row.name if one_model else f"{run.settings['model']}: {row.name}"
            fields = {key: getattr(row, key) for key in _ROW_FIELDS}
            systems.append(GivenTexts(name, Generations(by_seed, fields)))
    return Plan(
        context=context,
        metrics=metrics,
        systems=systems,
        examples=examples,
        references=[_text(text, own_tokens=False) for text in human],
        record=record,
        fit_size=first.settings.get("fit_size"),
    )


def _inherited_settings(settings: Mapping[str, Any], one_model: bool) -> dict[str, Any]:
    """Return how a run was scored. Its model was its tokenizer and evaluator by default."""
    own = None if one_model else settings["model"]
    scorers = {name: settings.get(name) or own for name in ("tokenizer", "evaluator")}
    model = {"model": settings["model"]} if one_model else {}
    return {**{name: settings.get(name) for name in _INHERITED}, **scorers, **model}


def _records_by_seed(run: Results, row: Row) -> dict[int | None, list[Mapping[str, Any]]]:
    found: dict[int | None, list[Mapping[str, Any]]] = {}
    for text in run.texts:
        if text["row"] == row.name:
            found.setdefault(text["seed"], []).append(text)
    return found


def _text(stored: Mapping[str, Any], own_tokens: bool) -> Text:
    """Rebuild a stored text. Its token ids hold only for the model that wrote it."""
    text = Text(stored["prompt"], stored["text"], stored["reference"], stored["columns"])
    text = replace(text, **{key: stored[key] for key in OPTIONAL_TEXT_KEYS if key in stored})
    return replace(text, token_ids=stored["token_ids"]) if own_tokens else text
