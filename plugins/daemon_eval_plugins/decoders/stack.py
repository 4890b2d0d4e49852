"""The sampler `sample`, which stacks any rules, and `llama-cpp`, which has an engine's defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Len

from daemon_eval import Context, Request, Sampler, UserError

Mass = Annotated[float, Gt(0), Le(1)]
Share = Annotated[float, Ge(0), Le(1)]
Window = Annotated[int, Ge(1)] | Literal["all"]

# These are the options that a `Request` spells otherwise, and the values for which it has None.
_FIELDS = {"typical": "typical_p"}
_NONE_FOR = {
    **dict.fromkeys(("top_k", "min_p", "epsilon", "eta", "top_n_sigma", "top_h"), 0),
    **dict.fromkeys(("no_repeat_ngram", "mirostat"), 0),
    **dict.fromkeys(("top_p", "typical"), 1),
    **dict.fromkeys(("penalty_window", "dry_window"), "all"),
}
# Each parameter has an effect only with one of these rules.
_RULES_OF = {
    "penalty_window": ("repetition_penalty", "presence_penalty", "frequency_penalty"),
    "penalize_prompt": ("presence_penalty", "frequency_penalty"),
    **dict.fromkeys(("dry_base", "dry_allowed_length", "dry_window", "dry_breakers"), ("dry",)),
    "xtc_threshold": ("xtc",),
    "mirostat_rate": ("mirostat",),
}
_LLAMA_CPP_PENALTIES = {"penalty_window": 64, "penalize_prompt": True}


@dataclass(kw_only=True)
class Sample(Sampler):
    """Samples from the whole distribution, or through any stack of penalties and truncations.

    Each option sets the field of its name in a `Request`, which defines the rules. An option that
    is left out keeps its value from `defaults`, or else is off.

    Attributes:
        typical: The request's `typical_p`.
        order: The engine whose order the rules follow. `llama.cpp` also makes the penalties see
            the last 64 tokens, with those of the prompt, as they do in that engine.
        processors: The SPECs of registered logits processors, which run after the penalties.
    """

    top_k: Annotated[int, Ge(0)] | None = None
    top_p: Mass | None = None
    min_p: Share | None = None
    typical: Mass | None = None
    epsilon: Share | None = None
    eta: Share | None = None
    top_n_sigma: Annotated[float, Ge(0)] | None = None
    top_h: Share | None = None
    p_less: bool | None = None
    xtc: Share | None = None
    xtc_threshold: Annotated[float, Gt(0), Le(0.5)] | None = None
    mirostat: Annotated[float, Ge(0)] | None = None
    mirostat_rate: Annotated[float, Gt(0)] | None = None
    repetition_penalty: Annotated[float, Gt(0)] | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    penalty_window: Window | None = None
    penalize_prompt: bool | None = None
    no_repeat_ngram: Annotated[int, Ge(0)] | None = None
    dry: Annotated[float, Ge(0)] | None = None
    dry_base: Annotated[float, Ge(1)] | None = None
    dry_allowed_length: Annotated[int, Ge(1)] | None = None
    dry_window: Window | None = None
    dry_breakers: tuple[Annotated[str, Len(1, 1)], ...] | None = None
    order: Literal["transformers", "llama.cpp"] | None = None
    processors: list[str] | str | None = None

    def defaults(self, context: Context) -> Mapping[str, Any]:
        """Return the values of the options that the user leaves out."""
        return {}

    def settings(self, context: Context) -> dict[str, Any]:
        """Return the options that are given or have a default, except the processors."""
        given = {each.name: getattr(self, each.name) for each in fields(Sample)}
        del given["processors"]
        return {**self.defaults(context), **{k: x for k, x in given.items() if x is not None}}

    def request(self, context: Context) -> Request:
        settings = self.settings(context)
        if settings.get("order") == "llama.cpp":
            settings = _LLAMA_CPP_PENALTIES | settings
        changes: dict[str, Any] = {
            _FIELDS.get(name, name): None if value == _NONE_FOR.get(name) else value
            for name, value in settings.items()
        }
        added = [make for part in self._parts(context) for make in part.request(context).processors]
        return replace(context.request, processors=tuple(added), **changes)

    def check(self, context: Context) -> None:
        settings = self.settings(context)
        for parameter, rules in _RULES_OF.items():
            if parameter in settings and settings.keys().isdisjoint(rules):
                problem = f"{parameter} has no effect without {' or '.join(rules)}"
                raise UserError(f"{self.identity.label}: {problem.replace('_', '-')}.")
        for part in self._parts(context):
            part.check(context)
        super().check(context)

    def aims(self, context: Context) -> Sequence[str]:
        return [spec for part in self._parts(context) for spec in part.aims(context)]

    def depends_on(self, context: Context) -> Mapping[str, object]:
        parts = [part.signature(context) for part in self._parts(context)]
        return {"defaults": self.defaults(context), "processors": parts}

    def _parts(self, context: Context) -> list[Sampler]:
        specs = [self.processors] if isinstance(self.processors, str) else self.processors or []
        return [_processor_sampler(spec, context) for spec in specs]


@dataclass(kw_only=True)
class LlamaCpp(Sample):
    """Samples with llama.cpp's defaults: top-k 40, top-p 0.95, min-p 0.05, temperature 0.8."""

    temperature: Annotated[float, Ge(0)] = 0.8

    def defaults(self, context: Context) -> Mapping[str, Any]:
        # With Mirostat on, the engine skips its truncations.
        truncations = {} if self.mirostat else {"top_k": 40, "top_p": 0.95, "min_p": 0.05}
        return {"order": "llama.cpp", **truncations}


def _processor_sampler(spec: str, context: Context) -> Sampler:
    """Build the sampler that a SPEC names, which must consist of logits processors alone."""
    part = context.decoder(spec)
    if isinstance(part, Sampler):
        request = part.request(context)
        if request.processors and replace(request, processors=()) == context.request:
            return part
    raise UserError(
        f"processors= takes plugins' logits processors, with no temperature of their own, and "
        f"{spec} is none. Give a built-in rule as an option, as in sample:top-p=0.9."
    )
