"""`generate`: continuations of the caller's prompts."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

from daemon_eval.context import Context
from daemon_eval.errors import UserError
from daemon_eval.example import Example, numbered
from daemon_eval.harness.contestant import Contestant, saved_fit_in
from daemon_eval.harness.settings import OF_THE_CORPUS, OF_THE_TABLE, Settings, complete, refuse
from daemon_eval.harness.setup import open_context, with_rules
from daemon_eval.registry import Registry


@overload
def generate(prompts: str, decoder: Any = ..., **given: Unpack[Settings]) -> str: ...
@overload
def generate(prompts: list[str], decoder: Any = ..., **given: Unpack[Settings]) -> list[str]: ...
def generate(
    prompts: str | list[str], decoder: Any = "sample", **given: Unpack[Settings]
) -> str | list[str]:
    """Continue each prompt. A fit supplies the model and the length, unless they are given."""
    refuse("generate", given, OF_THE_TABLE + OF_THE_CORPUS)
    texts = [prompts] if isinstance(prompts, str) else list(prompts)
    for text in texts:
        if not isinstance(text, str):
            raise UserError(f"A prompt is {text!r}. Give a text, or a list of texts.")
    contestant, context = ready_to_generate(decoder, given, {})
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
