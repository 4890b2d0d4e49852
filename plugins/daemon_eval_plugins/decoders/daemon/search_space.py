"""The settings of a proposal that DAEMON may fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from daemon_eval import Context, Spec, energy, feature_metric, pursued_constraints
from daemon_eval_plugins.decoders.daemon.biased import has_encoder


@dataclass(frozen=True)
class Dimension:
    """One setting of the proposal, as an axis of the search.

    Attributes:
        name: The option that it sets.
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
_TOPIC = Dimension("topic", 2.0, -8, 8)  # With more, texts fill with their prompts' words.
_END = Dimension("end", 1.5, -24, 24, jump=5)  # Texts may all run into the token limit at first.
# Past this bias, `end` alone would cut some texts in mid-sentence while others still ran on. So
# `sentence-end` then rises with it, this many times as fast.
_SENTENCE_END_FROM, _SENTENCE_END_RATIO = 3, 3
_BIASES = ("topic", "end", "sentence-end")


@dataclass(frozen=True)
class Proposal:
    """A sampler's SPEC, and the temperature to run it at."""

    spec: str
    temperature: float

    def biased(self, context: Context, settings: Mapping[str, float | None]) -> "Proposal":
        """Return this proposal inside `biased`, if any of the settings is a bias other than 0."""
        options: dict[str, object] = {name: x for name in _BIASES if (x := settings[name])}
        if not options:
            return self
        base = Spec.parse(self.spec).without("temperature")
        if str(base) != "sample":
            options["base"] = str(base)
        # A saved fit checks its constraints' encoders. Any other has to be spelled out.
        if "topic" in options and (own := _encoder_constraint(context)) != "coherence":
            options["coherence"] = own or context.metric("coherence").identity.spec
        return Proposal(str(Spec("biased", options)), self.temperature)


class SearchSpace:
    """The settings that the backend has, the run can use, and the user has not fixed.

    A position in it counts strides from the base proposal, along each of `dimensions`.
    """

    def __init__(self, base: Proposal, fixed: Mapping[str, float | None], context: Context) -> None:
        self.base, self.fixed, self.context = base, fixed, context
        abilities = context.backend.abilities
        coherence = _encoder_constraint(context)
        # A hotter reply repeats less, and one steered off its prompt's words is as loosely on topic
        # as a person's. Both come nearer to the human figures by no longer answering.
        must_answer = context.request.chat and not any(
            feature_metric(spec, context).rewards_noise for spec in pursued_constraints(context)
        )
        fits_topic = coherence in context.constraints.goals if must_answer else coherence
        usable = {
            replace(_TEMPERATURE, high=0) if must_answer else _TEMPERATURE: True,
            _TOPIC: "prompt_bias" in abilities and fits_topic,
            _END: "bias" in abilities and context.request.stop_at_eos,
        }
        self.dimensions = [each for each in usable if usable[each] and fixed[each.name] is None]
        ends = [[each.low / each.stride, each.high / each.stride] for each in self.dimensions]
        self.limits: energy.Array = np.reshape(ends, (-1, 2)).T
        self.jumps = np.array([each.jump for each in self.dimensions], dtype=float)

    def at(self, position: energy.Array) -> Proposal:
        """Return the proposal at a position."""
        fitted = {
            d.name: d.stride * float(x) for d, x in zip(self.dimensions, position, strict=True)
        }
        base = self.base
        if "temperature" in fitted:
            base = Proposal(base.spec, round(base.temperature * math.exp(fitted["temperature"]), 3))
        values = {**self.fixed, **{name: round(x, 2) for name, x in fitted.items()}}
        if values["sentence-end"] is None and "sentence_end" in self.context.backend.abilities:
            beyond = max(0, fitted.get("end", 0) - _SENTENCE_END_FROM)
            values["sentence-end"] = round(_SENTENCE_END_RATIO * beyond, 2)
        return base.biased(self.context, values)


def _encoder_constraint(context: Context) -> str | None:
    """Return the SPEC of the first constraint that offers an encoder."""
    return next((s for s in context.constraints.specs if has_encoder(context.metric(s))), None)
