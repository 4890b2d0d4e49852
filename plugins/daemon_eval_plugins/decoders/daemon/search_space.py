"""The settings of a proposal that DAEMON may turn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from daemon_eval import Context, Spec, energy, feature_metric, pursued_constraints
from daemon_eval_plugins.metrics.coherence import Coherence


@dataclass(frozen=True)
class Knob:
    """A position counts strides from the base model. One costs about a nat of KL per text."""

    name: str
    stride: float
    low: float
    high: float
    leap: float = 0  # strides to where it may begin to have an effect


_TEMPERATURE = Knob("temperature", 0.05, math.log(0.3), math.log(2))  # on a log scale
_TOPIC = Knob("topic", 2.0, -8, 8)  # more, and texts fill with their prompts' words
_END = Knob("end", 1.5, -24, 24, leap=5)  # if every text runs into the token limit
# Past this bias, `end` alone would cut some texts in mid-sentence while others still ran on. So
# the knob also turns `sentence-end`, this many times as fast.
_GENTLE_END, _SENTENCE_GEAR = 3, 3
_BIASES = ("topic", "end", "sentence-end")


@dataclass(frozen=True)
class Proposal:
    spec: str
    temperature: float

    def biased(self, context: Context, settings: Mapping[str, float | None]) -> "Proposal":
        options: dict[str, object] = {name: x for name in _BIASES if (x := settings[name])}
        if not options:
            return self
        base = Spec.parse(self.spec).without("temperature")
        if str(base) != "sample":
            options["base"] = str(base)
        # A saved fit checks its constraints' encoders. Any other has to be spelled out.
        if "topic" in options and (own := _coherence(context)) != "coherence":
            options["coherence"] = own or context.metric("coherence").identity.spec
        return Proposal(str(Spec("biased", options)), self.temperature)


class SearchSpace:
    """Those that the backend has, that the run can use, and that the user has not `fixed`."""

    def __init__(self, base: Proposal, fixed: Mapping[str, float | None], context: Context) -> None:
        self.base, self.fixed, self.context = base, fixed, context
        abilities = context.backend.abilities
        coherence = _coherence(context)
        # A hotter reply repeats less, and one steered off its prompt's words is as loosely on topic
        # as a person's. Both come nearer to the human figures by no longer answering.
        must_answer = context.request.chat and not any(
            feature_metric(spec, context).rewards_noise for spec in pursued_constraints(context)
        )
        steers = coherence in context.constraints.goals if must_answer else coherence
        usable = {
            replace(_TEMPERATURE, high=0) if must_answer else _TEMPERATURE: True,
            _TOPIC: "prompt_bias" in abilities and steers,
            _END: "bias" in abilities and context.request.stop_at_eos,
        }
        self.free = [knob for knob in usable if usable[knob] and fixed[knob.name] is None]
        ends = [[knob.low / knob.stride, knob.high / knob.stride] for knob in self.free]
        self.range: energy.Array = np.reshape(ends, (-1, 2)).T
        self.leaps = np.array([knob.leap for knob in self.free], dtype=float)

    def at(self, position: energy.Array) -> Proposal:
        turned = {k.name: k.stride * float(x) for k, x in zip(self.free, position, strict=True)}
        base = self.base
        if "temperature" in turned:
            base = Proposal(base.spec, round(base.temperature * math.exp(turned["temperature"]), 3))
        values = {**self.fixed, **{name: round(x, 2) for name, x in turned.items()}}
        if values["sentence-end"] is None and "sentence_end" in self.context.backend.abilities:
            beyond = max(0, turned.get("end", 0) - _GENTLE_END)
            values["sentence-end"] = round(_SENTENCE_GEAR * beyond, 2)
        return base.biased(self.context, values)


def _coherence(context: Context) -> str | None:
    return next(
        (s for s in context.constraints.specs if isinstance(context.metric(s), Coherence)), None
    )
