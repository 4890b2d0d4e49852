"""The sampler `biased` adds a bias on the prompt's topic, and one on ending the text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Ge

from daemon_eval import Ability, Context, Register, Request, Sampler, UserError, hookimpl
from daemon_eval_plugins.decoders.daemon.tilt import setting_alone
from daemon_eval_plugins.decoders.resampler import sampler_at

if TYPE_CHECKING:
    from numpy.typing import NDArray


def has_encoder(metric: object) -> bool:
    """Tell whether a metric offers a `TextEncoder`, which the topic bias needs."""
    return callable(getattr(metric, "encoder", None))


@dataclass(kw_only=True)
class Biased(Sampler):
    """Runs another sampler, with a bias on the prompt's topic and on the end-of-text token.

    Attributes:
        temperature: A temperature to use in place of the other sampler's own.
        base: The SPEC of the other sampler.
        topic: The weight of each token's likeness to the prompt, which is added to its logit.
        end: A bias on the end-of-text logits.
        coherence: The SPEC of the metric whose `TextEncoder` says what is on topic.
        sentence_end: A further bias on those logits, where a sentence has just ended.
    """

    temperature: Annotated[float, Ge(0)] | None = None  # type: ignore[assignment]
    base: str = "sample"
    topic: float = 0.0
    end: float = 0.0
    coherence: str = "coherence"
    sentence_end: float = 0.0

    def request(self, context: Context) -> Request:
        request = self._base(context).request(context)
        if self.end:
            ends = {at: request.bias.get(at, 0) + self.end for at in context.model.eos_ids}
            request = replace(request, bias={**request.bias, **ends})
        if self.sentence_end:
            tilt = setting_alone("end", {"sentence-end": self.sentence_end}, context)
            request = replace(request, tilt=replace(tilt, inner=request.tilt))
        if not self.topic:
            return request

        # Pickling this for a worker evaluates its annotations, so they cannot name NumPy's types.
        def on_topic(prompts: Sequence[str]) -> Any:
            from daemon_eval_plugins.decoders.daemon.topic import affinities

            metric = self._encoder_metric(context)
            bias: NDArray[Any] = self.topic * affinities(prompts, metric, context)
            return bias + request.prompt_bias(prompts) if request.prompt_bias else bias

        return replace(request, prompt_bias=on_topic)

    def needs(self, context: Context) -> set[Ability]:
        used: dict[Ability, float] = {
            "prompt_bias": self.topic,
            "bias": self.end,
            "tilt": self.sentence_end,
        }
        return {ability for ability in used if used[ability]} | self._base(context).needs(context)

    def aims(self, context: Context) -> Sequence[str]:
        return [self.coherence] * bool(self.topic) + [*self._base(context).aims(context)]

    def check(self, context: Context) -> None:
        self._base(context).check(context)
        if (self.end or self.sentence_end) and not context.request.stop_at_eos:
            raise UserError(
                "Texts cut from documents never end early, so leave out end= and sentence-end=."
            )
        super().check(context)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        encoder = self._encoder_metric(context).signature(context) if self.topic else None
        return {"base": self._base(context).signature(context), "encoder": encoder}

    def _base(self, context: Context) -> Sampler:
        return sampler_at(self.base, self.temperature, context)

    def _encoder_metric(self, context: Context) -> Any:
        if not has_encoder(metric := context.metric(self.coherence)):
            raise UserError(f"{self.coherence} has no encoder. Write coherence=coherence:model=ID.")
        return metric


@hookimpl
def register_decoders(register: Register) -> None:
    register("biased", Biased)
