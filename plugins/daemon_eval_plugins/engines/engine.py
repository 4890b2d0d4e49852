"""A request is restated for an engine's order of rules, or refused if that would change it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from daemon_eval import NO_LIMIT, Request, UserError

PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
# Each of these keeps the likeliest token, so greedy decoding is the same without it.
_KEEP_THE_LIKELIEST = (
    *("top_n_sigma", "top_h", "top_k", "top_p", "min_p"),
    *("epsilon", "eta", "p_less"),
)
# The rules of each pair give the same distribution in either order, once min-p is restated.
_COMMUTING = ({"temperature", "top_k"}, {"temperature", "min_p"}, {"top_k", "min_p"})
_NAMES = {
    "typical_p": "typical",
    "processors": "a logits processor",
    "prompt_bias": "a bias that depends on the prompt",
    "tilt": "a tilt that depends on the text so far",
}


class Inexpressible(UserError):
    """An engine cannot draw from the distribution that a request describes.

    Attributes:
        setting: What it cannot do, in words that follow "cannot sample with".
    """

    def __init__(self, engine: str, setting: str, advice: str = "") -> None:
        super().__init__(engine, setting, advice)
        self.setting = setting

    def __str__(self) -> str:
        return "{} cannot sample with {}. {}".format(*self.args).rstrip()


@dataclass(frozen=True)
class Engine:
    """The rules that an engine has, and how it applies them.

    Attributes:
        name: Its name in messages.
        order: Its rules, as fields of `Request`, in the order in which it applies them.
        has_window: Whether its penalties can be limited to the latest tokens.
        penalizes_prompt: Whether its presence and frequency penalties see the prompt.
        ranges: The least and the greatest value that it takes, for the rules that have them.
    """

    name: str
    order: Sequence[str]
    has_window: bool = False
    penalizes_prompt: bool = False
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def restate(self, request: Request) -> Request:
        """Return the values with which this engine draws from the request's distribution."""
        request = _without_idle_rules(request)
        rules = request.rules
        biases = [name for name in ("prompt_bias", "tilt") if getattr(request, name)]
        if missing := [*biases, *(rule for rule in rules if rule not in self.order)]:
            advice = "Fit daemon again with engine=NAME." * bool(request.tilt)
            raise Inexpressible(self.name, " or ".join(map(rule_name, missing)), advice)
        for rule, (least, most) in self.ranges.items():
            if rule in rules and (value := getattr(request, rule)) and not least <= value <= most:
                raise Inexpressible(
                    self.name, f"{rule_name(rule)}={value:g}", f"It takes {least} to {most}."
                )
        self._check_what_penalties_see(request)
        for first, second in combinations(rules, 2):
            if self.order.index(first) > self.order.index(second):
                request = self._swapped(request, first, second)
        return request

    def _check_what_penalties_see(self, request: Request) -> None:
        used = [rule for rule in request.rules if rule in PENALTIES]
        if used and request.penalty_window is not None and not self.has_window:
            raise Inexpressible(
                self.name,
                f"{rule_name(used[0])} over the last {request.penalty_window} tokens",
                "It has no penalty-window.",
            )
        additive = [rule for rule in used if rule != "repetition_penalty"]
        if additive and request.penalize_prompt != self.penalizes_prompt:
            raise Inexpressible(
                self.name,
                f"a {rule_name(additive[0])} that "
                f"{'counts' if request.penalize_prompt else 'leaves out'} the prompt",
                f"Measure the decoder with penalize-prompt={str(self.penalizes_prompt).lower()}.",
            )

    def _swapped(self, request: Request, first: str, second: str) -> Request:
        """Return the values that give the same distribution where `second` comes before `first`."""
        if {first, second} not in _COMMUTING or request.temperature == 0:
            raise Inexpressible(
                self.name,
                f"{rule_name(first)} before {rule_name(second)}",
                "It applies them the other way round, which keeps other tokens.",
            )
        if request.min_p and {first, second} == {"temperature", "min_p"}:
            # A temperature τ raises each ratio of two probabilities to the power 1/τ.
            power = request.temperature if first == "temperature" else 1 / request.temperature
            return replace(request, min_p=request.min_p**power)
        return request


def rule_name(rule: str) -> str:
    """Return a rule's name as a SPEC spells it, or a few words if it is no option."""
    return _NAMES.get(rule, rule.replace("_", "-"))


def length_limit(request: Request) -> int | None:
    """Return the request's limit on new tokens, or None if it has none."""
    return None if request.max_new_tokens >= NO_LIMIT else request.max_new_tokens


def biases(request: Request, eos_ids: Sequence[int]) -> dict[int, float]:
    """Return each token's bias, which is minus infinity for a token that is never drawn."""
    return {**request.bias, **dict.fromkeys(() if request.stop_at_eos else eos_ids, -math.inf)}


def _without_idle_rules(request: Request) -> Request:
    """Turn off the rules that cannot change which token greedy decoding takes."""
    if request.temperature != 0:
        return request
    may_drop_the_likeliest = ("typical_p", "xtc")
    idle = ["mirostat"]
    if not any(rule in request.rules for rule in may_drop_the_likeliest):
        idle += [*_KEEP_THE_LIKELIEST, *may_drop_the_likeliest]
    plain = Request(request.max_new_tokens)
    return replace(request, **{rule: getattr(plain, rule) for rule in idle})
