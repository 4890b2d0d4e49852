"""The base of the decoders that draw several candidates for a prompt, and keep one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Decoder,
    Prompt,
    Sampler,
    Spec,
    Text,
    TextMetric,
    UserError,
    feature_metric,
)


def sampler_at(wanted: str, temperature: float | None, context: Context) -> Sampler:
    """Build the sampler that a SPEC names, at this temperature if one is given."""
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
class Resampler(Decoder):
    """A decoder that draws candidates from a proposal, and keeps one by their metrics.

    Attributes:
        candidates: The number of candidates for each prompt.
        proposal: The SPEC of the sampler that draws them.
        temperature: A temperature to use in place of the proposal's own.
    """

    candidates: Annotated[int, Ge(1)] = 8
    proposal: str = "sample"
    temperature: Annotated[float, Ge(0)] | None = None

    @property
    def width(self) -> int:
        return self.candidates

    @property
    def has_temperature(self) -> bool:
        """Whether the user chose a temperature, here or in the proposal."""
        own = Spec.parse(self.proposal).options if self.proposal else {}
        return self.temperature is not None or "temperature" in own

    def metric_specs(self, context: Context) -> Sequence[str]:
        """Return the SPECs of the metrics that the candidates are scored with."""
        return context.constraints.specs

    def aims(self, context: Context) -> Sequence[str]:
        return [*self.metric_specs(context), *self.sampler(context).aims(context)]

    def feature_metrics(self, context: Context) -> list[TextMetric]:
        return [feature_metric(spec, context) for spec in self.metric_specs(context)]

    def sampler(self, context: Context) -> Sampler:
        return sampler_at(self.proposal, self.temperature, context)

    def draw(
        self, prompts: Sequence[Prompt], context: Context
    ) -> tuple[list[list[Continuation]], list[Text]]:
        """Return the candidates twice: grouped by prompt, and as one list of texts to score."""
        request = replace(self.sampler(context).request(context), count=self.candidates)
        groups = context.sample(prompts, request)
        return groups, Text.all_drawn(prompts, groups)

    def needs(self, context: Context) -> set[Ability]:
        return self.sampler(context).needs(context)

    def check(self, context: Context) -> None:
        for part in (self.sampler(context), *self.feature_metrics(context)):
            part.check(context)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        parts = (self.sampler(context), *self.feature_metrics(context))
        return {"parts": [part.signature(context) for part in parts]}
