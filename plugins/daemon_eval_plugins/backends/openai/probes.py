"""Servers ignore the settings that they lack, so each rule is tried before a run relies on it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from daemon_eval import Request, UserError
from daemon_eval_plugins.backends.connection import Connection
from daemon_eval_plugins.engines import Inexpressible
from daemon_eval_plugins.engines.engine import rule_name

UNKNOWN_ENGINE = (
    "This server's engine is not known. Each row's rules were seen to take effect, but not in "
    "which order, and the server may add rules of its own, such as a top-k."
)
DRAWS = 12
# Draws that should be the same may give a few texts, since rounding can turn a near tie.
_MAX_TEXTS_IF_FIXED = 3
# At these values, each rule leaves one token to draw.
_NARROWING: Mapping[str, Mapping[str, Any]] = {
    "temperature": {"temperature": 0},
    "top_k": {"top_k": 1},
    "top_p": {"top_p": 1e-4},
    "typical_p": {"typical_p": 1e-4},
    "min_p": {"min_p": 0.9999},
    "top_n_sigma": {"top_n_sigma": 1e-4},
    "mirostat": {"mirostat": 1e-4, "mirostat_rate": 1e-4},
}
# At these values, each rule changes a greedy text. The penalties are the protocol's strongest.
_CHANGING: Mapping[str, Mapping[str, Any]] = {
    "repetition_penalty": {"repetition_penalty": 2},
    "presence_penalty": {"presence_penalty": 2},
    "frequency_penalty": {"frequency_penalty": 2},
    "dry": {"dry": 100, "dry_allowed_length": 1},
    "xtc": {"xtc": 1, "xtc_threshold": 1e-3, "order": "llama.cpp"},
}
_REPETITIVE_PROMPTS = (
    "Write a poem about the old ship and the old town.",
    "Go on: the old ship, the old ship, the old ship, the old",
    "a a a a a a",
)
_GREEDY_TOKENS = 32
# Before min-p, this temperature spares every token within 10 of the highest logit.
_FLATTENING: Mapping[str, Any] = {"temperature": 1e4, "min_p": 0.999}


def vary(texts: list[str]) -> bool:
    """Tell whether `DRAWS` texts differ by more than rounding would explain."""
    return len(set(texts)) > _MAX_TEXTS_IF_FIXED


def copies_error(connection: Connection) -> UserError:
    return connection.error(
        "gives copies, not independent candidates. Turn off any cache of replies, and any "
        "watermark or sampling setting that it enforces."
    )


def check_rules(
    request: Request,
    connection: Connection,
    translate: Callable[[Request], object],
    ignored_rule: Callable[[Request], str | None],
) -> None:
    """Raise `UserError` to name a setting that cannot be sent, or that the server would ignore."""
    try:
        translate(request)
    except Inexpressible as refusal:
        setting, advice = refusal.setting, refusal.args[-1]
        other: Any = "llama.cpp" if request.order == "transformers" else "transformers"
        with suppress(Inexpressible):
            translate(replace(request, order=other))
            advice += f" It can sample with order={other}."
    else:
        if not (rule := ignored_rule(request)):
            return
        setting, advice = rule_name(rule), "That setting was tried, and had no effect."
    raise connection.error(
        f"cannot sample with {setting}. {advice}".rstrip()
        + " Leave out the decoder that needs it, or use --backend transformers."
    )


@dataclass
class RuleProbes:
    """Finds out which rules a server applies. Each is tried once.

    Attributes:
        draw: A function from a prompt and a request to the server's texts.
        prompt: A prompt that gets varied texts under `varied`.
        varied: A request for `DRAWS` short texts, with no rule on but the temperature.
    """

    draw: Callable[[str, Request], list[str]]
    prompt: str
    varied: Request
    _honoured: dict[str, bool] = field(default_factory=dict)

    def ignored_rule(self, request: Request) -> str | None:
        """Name a rule of the request that has no effect on the server, if there is one."""
        # Even at 1 the temperature is tried, since a server that ignores it uses its own.
        for rule in ("temperature", *request.rules):
            if rule not in self._honoured:
                self._honoured[rule] = self._honours(rule, request)
            if not self._honoured[rule]:
                return rule
        return None

    def temperature_comes_first(self, order: Any) -> bool:
        """Tell whether the temperature precedes min-p when the server is asked for this order."""
        return vary(self.draw(self.prompt, replace(self.varied, order=order, **_FLATTENING)))

    @cached_property
    def heeds_order(self) -> bool:
        """Whether the server follows the order in a body for llama.cpp."""
        first = self.temperature_comes_first
        return not first("llama.cpp") and first("transformers")

    def _honours(self, rule: str, request: Request) -> bool:
        if rule in _NARROWING:
            return not vary(self.draw(self.prompt, replace(self.varied, **_NARROWING[rule])))
        if rule not in _CHANGING:
            return False
        # Each text is drawn twice, so that a server's own noise does not pass for an effect.
        greedy = Request(
            _GREEDY_TOKENS,
            count=2,
            temperature=0,
            penalty_window=request.penalty_window,
            penalize_prompt=request.penalize_prompt,
        )
        changed = replace(greedy, **_CHANGING[rule])
        for prompt in _REPETITIVE_PROMPTS:
            plain = set(self.draw(prompt, greedy))
            if len(plain) == 1 and plain.isdisjoint(self.draw(prompt, changed)):
                return True
        return False
