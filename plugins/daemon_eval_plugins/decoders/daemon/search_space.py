"""The settings of a calibrated proposal that are set on the model's own samples."""

import math
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from daemon_eval import Context, Request, energy, feature_metric, pursued_constraints
from daemon_eval_plugins.decoders.daemon.biased import has_encoder
from daemon_eval_plugins.decoders.daemon.calibrated import Calibrated


@dataclass(frozen=True)
class Dimension:
    """One setting of the proposal, as an axis of the search.

    Attributes:
        name: The setting's name.
        stride: The unit of a position on this axis. One unit costs about a nat of KL per text.
        low: The least change from the base proposal.
        high: The greatest change.
        jump: How many strides to skip at once, where small changes may have no effect.
    """

    name: str
    stride: float
    low: float
    high: float
    jump: float = 0


# The temperature moves on a log scale.
_TEMPERATURE = Dimension("temperature", 0.05, math.log(0.3), math.log(2))
_TOPIC = Dimension("topic", 0.5, -3, 3)  # With more, texts fill with their prompts' words.
_REPETITION = Dimension("repetition", 0.15, -1.5, 0.6)  # A larger reward could feed itself.
# Texts may all run into the token limit at first.
_END = Dimension("end", 1.5, -24, 24, jump=5)
_SENTENCE_END = Dimension("sentence-end", 1.0, -24, 64, jump=12)
_MOST_DIMENSIONS = 7  # The search cannot tell more apart.
_CHAT_TOPIC, _LEAST_CHAT_REPETITION = 1.2, -0.45


class SearchSpace:
    """The settings that the backend has, the run can use, and the user has not fixed.

    A position in it counts strides from the base proposal, along each of `dimensions`.

    Args:
        base: The proposal that was fitted to the human text.
        fixed: The settings that the user has given.
        takes: A function that tells whether a request can be run.
        context: The run.
    """

    def __init__(
        self,
        base: Calibrated,
        fixed: Mapping[str, float],
        takes: Callable[[Request], bool],
        context: Context,
    ) -> None:
        self.base, self.fixed, self.context = base, fixed, context
        self.defaults: dict[str, float] = {}
        constraints, request = context.constraints, context.request
        offered = {name for spec in base.tilt for name in context.feature(spec).settings}
        if not base.tilt:  # A bias and a penalty can stand in for two of the settings.
            plain = base.request(context)
            if plain.stop_at_eos and takes(replace(plain, bias={0: 1.0})):
                offered.add("end")
            sees_prompt = penalty_sees_prompt(plain, 0.5, takes)
            if sees_prompt is not None and not plain.presence_penalty:
                offered.add("repetition")
                self.base = copy(base)
                self.base.penalize_prompt = sees_prompt
        coherence = [spec for spec in constraints.specs if has_encoder(context.metric(spec))]
        usable = {_TEMPERATURE: True, _TOPIC: bool(coherence), _REPETITION: True}
        if must_answer(context):
            usable = {
                replace(_TEMPERATURE, high=0): True,
                _TOPIC: any(spec in constraints.goals for spec in coherence),
                replace(_REPETITION, low=_LEAST_CHAT_REPETITION): True,
            }
            if "topic" in offered and not usable[_TOPIC]:
                self.defaults["topic"] = _CHAT_TOPIC
        # `end` may cut a sentence short, so it is kept for where nothing else will do.
        needs_end = bool(constraints.named or constraints.goals) or "sentence-end" not in offered
        usable |= {_END: request.stop_at_eos and needs_end, _SENTENCE_END: request.stop_at_eos}
        known = {each.name for each in usable}
        usable |= {replace(_TOPIC, name=name): True for name in sorted(offered - known)}
        free = {"temperature", *offered} - self.fixed.keys()
        self.dimensions = [each for each in usable if usable[each] and each.name in free]
        del self.dimensions[_MOST_DIMENSIONS:]
        ends = [[each.low / each.stride, each.high / each.stride] for each in self.dimensions]
        self.limits: energy.Array = np.reshape(ends, (-1, 2)).T
        self.jumps = np.array([each.jump for each in self.dimensions], dtype=float)

    def at(self, position: energy.Array, strength: float = 1.0) -> Calibrated:
        """Return the proposal at a position, with all that was fitted scaled by `strength`."""
        each = zip(self.dimensions, strength * position, strict=True)
        fitted = {dimension.name: dimension.stride * float(x) for dimension, x in each}
        fitted |= {name: strength * x for name, x in self.defaults.items()}
        temperature = round(self.base.temperature * math.exp(fitted.pop("temperature", 0)), 3)
        settings = {**{name: round(x, 2) for name, x in fitted.items()}, **self.fixed}
        settings = {name: x for name, x in settings.items() if x and name != "temperature"}
        return self.base.adjusted(temperature, settings, strength, self.context)


def penalty_sees_prompt(
    request: Request, penalty: float, takes: Callable[[Request], bool]
) -> bool | None:
    """Tell whether an engine's presence penalty sees the prompt, or None if it takes none."""
    for sees_prompt in (False, True):
        if takes(replace(request, presence_penalty=penalty, penalize_prompt=sees_prompt)):
            return sees_prompt
    return None


def must_answer(context: Context) -> bool:
    """Tell whether the texts are a chat's replies, and the user has not asked for noise.

    A hotter reply repeats less, and one that is steered off its prompt's words is as loosely on
    topic as a person's. Both come nearer to the human figures by no longer answering.
    """
    return context.request.chat and not any(
        feature_metric(spec, context).rewards_noise for spec in pursued_constraints(context)
    )
