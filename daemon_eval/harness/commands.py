"""`run`, `fit` and `generate`, as the command line and Python share them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, overload

from daemon_eval.context import Context
from daemon_eval.corpus.split import Split
from daemon_eval.errors import UserError
from daemon_eval.example import Example, numbered
from daemon_eval.harness.columns import Columns
from daemon_eval.harness.contestant import Contestant, saved_fit_in
from daemon_eval.harness.results import Results
from daemon_eval.harness.saved_fit import SavedFit
from daemon_eval.harness.settings import Settings, complete
from daemon_eval.harness.study import open_context, read_split, specs, with_rules
from daemon_eval.harness.table import Table
from daemon_eval.metric import Text
from daemon_eval.registry import Registry
from daemon_eval.work import write_atomically


def run(**given: Unpack[Settings]) -> Results:
    """Fit the decoders that need it, decode held-out prompts, and score them against the humans."""
    settings = complete(given)
    context = open_context(settings)
    columns = Columns(specs(context.registry, "metric", settings["metrics"]), context)
    contestants = [Contestant.enter(wanted, context) for wanted in settings["decoders"]]
    contestants = list({each.name: each for each in contestants}.values())
    saved = [each.saved for each in contestants if each.saved]
    if "constraints" in given and not any(each.needs_fit for each in contestants):
        for earlier in saved:
            earlier.check_constraints(context)
    context, split = read_split(
        context,
        settings,
        fit=any(each.needs_fit for each in contestants),
        evaluate=True,
        exclude={document for each in saved for document in each.documents},
    )
    for each in contestants:
        each.check(context)
    columns.check(context)

    table = Table(columns, split.evaluation, context)
    for each in contestants:
        if each.needs_fit:
            each.fit(split.fit, context)
        _add_row(table, each, context)
    fit_size = len(split.fit) or max((each.prompts for each in saved), default=None)
    record = _record(settings, context, split, contestants, columns)
    results = table.results(record, _notes(split), fit_size or settings["fit_size"])
    if settings["out"] is not None:
        results.save(settings["out"])
    return results


def fit(decoder: Any = "daemon", **given: Unpack[Settings]) -> SavedFit:
    """Fit a decoder to human text. `out` names a file to save the fit in."""
    settings = complete(given)
    out, settings["out"] = settings["out"], None
    context = open_context(settings)
    contestant = Contestant.enter(decoder, context)
    if not contestant.needs_fit:
        raise UserError(f"{contestant.name} has nothing to fit. Try --decoder daemon.")
    if out is not None:
        _check_writable(Path(out))
    context, split = read_split(context, settings, fit=True, evaluate=False)
    contestant.check(context)
    saved = contestant.fit(split.fit, context)
    saved = replace(saved, fit=replace(saved.fit, notes=[*saved.fit.notes, *_notes(split)]))
    if out is not None:
        saved.save(out)
    return saved


@overload
def generate(prompts: str, decoder: Any = ..., **given: Unpack[Settings]) -> str: ...
@overload
def generate(prompts: list[str], decoder: Any = ..., **given: Unpack[Settings]) -> list[str]: ...
def generate(
    prompts: str | list[str], decoder: Any = "sample", **given: Unpack[Settings]
) -> str | list[str]:
    """Continue each prompt. A fit supplies the model and the length, unless they are given."""
    contestant, context = ready_to_generate(decoder, given, {})
    texts = [prompts] if isinstance(prompts, str) else list(prompts)
    continuations = continue_texts(texts, contestant, context)
    return continuations[0] if isinstance(prompts, str) else continuations


def ready_to_generate(
    decoder: Any, given: Settings, defaults: Settings
) -> tuple[Contestant, Context]:
    """A saved fit's settings come between the given ones and the defaults."""
    registry = Registry(complete(given)["plugins"])
    saved = saved_fit_in(decoder, registry)
    settings = complete(defaults | (saved.settings(given) if saved else given))
    context = open_context(settings, registry)
    contestant = Contestant.enter(decoder, context)
    if contestant.needs_fit:
        raise UserError(
            f"{contestant.name} must be fitted first. Run `daemon-eval fit --out mu.json`, "
            f"then use --decoder {contestant.name.partition(':')[0]}:fit=mu.json."
        )
    context = with_rules(context, settings, pairs=saved.conditions.stop_at_eos if saved else True)
    contestant.check(context)
    return contestant, context


def continue_texts(texts: Sequence[str], contestant: Contestant, context: Context) -> list[str]:
    if not texts:
        return []
    context.backend.check_length(texts, context.request)
    prompts = [each.as_prompt() for each in numbered(Example(text, "", "") for text in texts)]
    return [each.text for each in contestant.generate(prompts, context)]


def _add_row(table: Table, contestant: Contestant, context: Context) -> None:
    examples, before = table.examples, context.work.seconds
    prompts = [example.as_prompt() for example in examples]
    generated = contestant.generate(prompts, context)
    seconds = context.work.seconds - before
    likelihoods = contestant.likelihoods(examples, generated, context)
    saved = contestant.saved
    table.add(
        contestant.name,
        list(map(Text.drawn, prompts, generated, [example.reference for example in examples])),
        generated_tokens=sum(each.generated_tokens or 0 for each in generated),
        seconds=seconds,
        fitted=table.columns.fitted(saved.constraints if saved else [], context),
        perplexity=table.perplexity(likelihoods) if likelihoods else None,
        fit=saved,
    )


def _record(
    settings: Settings,
    context: Context,
    split: Split,
    contestants: Sequence[Contestant],
    columns: Columns,
) -> dict[str, Any]:
    """The settings as they took effect, in plain data."""

    def named(data: Any) -> str | None:
        return str(data) if isinstance(data, str | Path) else None

    return {
        "preset": settings["preset"],
        "model": context.model.name,
        "backend": context.backend_spec,
        "generator": {**context.backend.depends_on(context), "seed": settings["seed"]},
        "tokenizer": settings["tokenizer"],
        "evaluator": settings["evaluator"],
        "encoder": settings["encoder"],
        "data": named(settings["data"]),
        "eval_data": named(settings["eval_data"]),
        "decoders": {each.name: each.decoder.identity.spec for each in contestants},
        "metrics": list(columns.shown),
        "constraints": context.constraints,
        "plugins": [str(path) for path in settings["plugins"]],
        "prompt_tokens": None if split.pairs else settings["prompt_tokens"],
        "max_new_tokens": settings["max_new_tokens"],
        "fit_size": len(split.fit),
        "eval_size": len(split.evaluation),
        "chat": context.request.chat,
        "system": settings["system"],
        "seed": settings["seed"],
        "skipped": split.skipped,
    }


def _notes(split: Split) -> list[str]:
    skipped = ", ".join(f"{count} {reason}" for reason, count in split.skipped.items() if count)
    return [*split.notes, *([f"Skipped in the data: {skipped}."] if skipped else [])]


def _check_writable(path: Path) -> None:
    """Before the fit, not after it."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give --out a file name, such as mu.json.")
    probe = path.with_name(f".{path.name}.probe")
    write_atomically(probe, "")
    probe.unlink()
