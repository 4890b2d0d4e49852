"""A sampler nudged toward its prompt's topic, or toward ending. DAEMON fits one as its proposal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from daemon_eval import Ability, Context, Register, Request, Sampler, Spec, UserError, hookimpl
from daemon_eval_plugins.metrics.coherence import Coherence

if TYPE_CHECKING:
    from numpy.typing import NDArray


def sampler_at(wanted: str, temperature: float | None, context: Context) -> Sampler:
    """The sampler of a SPEC, at this temperature in place of its own."""
    if not isinstance(sampler := context.decoder(wanted), Sampler):
        raise UserError(
            f"{wanted} is not a sampling decoder, so it cannot be a proposal. "
            "Use one such as sample or nucleus, a logits processor, or a subclass of Sampler."
        )
    if temperature is None:
        return sampler
    spec = Spec.parse(wanted)
    changed = Spec(spec.name, {**spec.options, "temperature": temperature})
    return sampler_at(str(changed), None, context)


@dataclass(kw_only=True)
class Biased(Sampler):
    """Another sampler, with a bias on the prompt's topic and on the end-of-text token."""

    base: str = "sample"
    topic: float = 0.0
    end: float = 0.0
    coherence: str = "coherence"  # the metric whose encoder says what is on topic
    sentence_end: float = 0.0  # on top of `end`, where a sentence has just ended

    def request(self, context: Context) -> Request:
        request = self._base(context).request(context)
        if self.end:
            ends = {at: request.bias.get(at, 0) + self.end for at in context.model.eos_ids}
            request = replace(request, bias={**request.bias, **ends})
        if self.sentence_end:
            request = replace(request, sentence_end=request.sentence_end + self.sentence_end)
        if not self.topic:
            return request

        def on_topic(prompts: Sequence[str]) -> "NDArray[Any]":
            from daemon_eval_plugins.decoders.daemon.topic import affinities

            bias: NDArray[Any] = self.topic * affinities(prompts, self._coherence(context), context)
            return bias + request.prompt_bias(prompts) if request.prompt_bias else bias

        return replace(request, prompt_bias=on_topic)

    def needs(self, context: Context) -> set[Ability]:
        used: dict[Ability, float] = {
            "prompt_bias": self.topic,
            "bias": self.end,
            "sentence_end": self.sentence_end,
        }
        return {ability for ability in used if used[ability]} | self._base(context).needs(context)

    def aims(self, context: Context) -> Sequence[str]:
        return [self.coherence] * bool(self.topic) + [*self._base(context).aims(context)]

    def check(self, context: Context) -> None:
        if "temperature" in Spec.parse(self.base).options and self.temperature == 1:
            raise UserError(f"Give the temperature to biased, not to its base {self.base}.")
        self._base(context).check(context)
        if (self.end or self.sentence_end) and not context.request.stop_at_eos:
            raise UserError(
                "Texts cut from documents never end early, so leave out end= and sentence-end=."
            )
        super().check(context)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        encoder = self._coherence(context).depends_on(context) if self.topic else None
        return {"base": self._base(context).signature(context), "encoder": encoder}

    def _base(self, context: Context) -> Sampler:
        return sampler_at(self.base, self.temperature, context)

    def _coherence(self, context: Context) -> Coherence:
        if not isinstance(metric := context.metric(self.coherence), Coherence):
            raise UserError(f"{self.coherence} has no encoder. Write coherence=coherence:model=ID.")
        return metric


@hookimpl
def register_decoders(register: Register) -> None:
    register("biased", Biased)
