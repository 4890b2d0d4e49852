"""The settings of a proposal that DAEMON may turn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from daemon_eval import Context, Spec, energy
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
_END = Knob("end", 1.5, -24, 24, leap=4)  # if every text runs into the token limit


@dataclass(frozen=True)
class Proposal:
    spec: str
    temperature: float


class Knobs:
    """Those that the backend has, that the run can use, and that the user has not set."""

    def __init__(
        self,
        base: Proposal,
        given: Mapping[str, float | None],
        metrics: Sequence[str],
        context: Context,
    ) -> None:
        self.base, self.fixed = base, {name: x for name, x in given.items() if x is not None}
        encoders = [spec for spec in metrics if isinstance(context.metric(spec), Coherence)]
        self.coherence = next(iter(encoders), "coherence")
        usable = {
            _TEMPERATURE: True,
            _TOPIC: bool(encoders) and "prompt_bias" in context.backend.abilities,
            _END: context.request.stop_at_eos and context.backend.tokenizer is not None,
        }
        self.free = [knob for knob in usable if usable[knob] and knob.name not in self.fixed]
        ends = [[knob.low / knob.stride, knob.high / knob.stride] for knob in self.free]
        self.range: energy.Array = np.reshape(ends, (-1, 2)).T
        self.leaps = np.array([knob.leap for knob in self.free], dtype=float)

    def at(self, position: energy.Array) -> Proposal:
        turned = {k.name: k.stride * float(x) for k, x in zip(self.free, position, strict=True)}
        temperature = self.base.temperature
        if "temperature" in turned:
            temperature = round(temperature * math.exp(turned["temperature"]), 3)
        values = {name: round(x, 2) for name, x in turned.items()} | self.fixed
        options: dict[str, object] = {n: values[n] for n in ("topic", "end") if values.get(n)}
        if not options:
            return Proposal(self.base.spec, temperature)
        base = Spec.parse(self.base.spec)
        base = Spec(base.name, {k: v for k, v in base.options.items() if k != "temperature"})
        for name, value, default in (
            ("base", str(base), "sample"),
            ("coherence", self.coherence, "coherence"),
        ):
            if value != default:
                options[name] = value
        return Proposal(str(Spec("biased", options)), temperature)
