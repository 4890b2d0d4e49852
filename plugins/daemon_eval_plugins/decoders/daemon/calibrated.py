"""The calibrated proposal, which is all of a one-candidate `daemon`, and `sir` on top of it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

from daemon_eval import Ability, Context, Request, Sampler, Tilt, digest
from daemon_eval_plugins.decoders.daemon.lead_ins import NoEndAtColon
from daemon_eval_plugins.decoders.daemon.quoting import Quoting
from daemon_eval_plugins.decoders.daemon.sir import Sir
from daemon_eval_plugins.decoders.daemon.tilt import FeatureTilt, WeightedFeature
from daemon_eval_plugins.decoders.resampler import sampler_at


@dataclass(kw_only=True)
class Calibrated(Sampler):
    """Runs another sampler on logits that were fitted to human text.

    Attributes:
        proposal: The SPEC of the other sampler.
        tilt: Each token feature's packed tables and weights, by its SPEC.
        strength: A factor on the fitted weights.
        settings: What is added to those weights, as `TokenFeature.settings` names it.
        keeps_answers: Whether a reply keeps to a quote from the prompt, and goes on after a colon.
        bias: A number to add to the logit of each of these token ids, where there is no tilt.
        presence_penalty: A penalty on the tokens that were seen, where there is no tilt.
        penalize_prompt: Whether that penalty sees the prompt.
    """

    proposal: str = "sample"
    tilt: Mapping[str, str] = field(default_factory=dict, repr=False)
    strength: float = 1.0
    settings: Mapping[str, float] = field(default_factory=dict)
    keeps_answers: bool = False
    bias: dict[str, float] = field(default_factory=dict, repr=False)
    presence_penalty: float = 0.0
    penalize_prompt: bool = False

    def request(self, context: Context) -> Request:
        request = self._base(context).request(context)
        if self.bias:
            added = {int(at): request.bias.get(int(at), 0) + x for at, x in self.bias.items()}
            request = replace(request, bias={**request.bias, **added})
        if self.presence_penalty:
            request = replace(
                request,
                presence_penalty=self.presence_penalty,
                penalize_prompt=self.penalize_prompt,
            )
        if not self.tilt:
            return request
        terms = [self._term(spec, context) for spec in self.tilt]
        tilt: Tilt = FeatureTilt(terms, request.tilt)
        rarity = next((term.tables["rarity"] for term in terms if "rarity" in term.tables), None)
        if self.keeps_answers and rarity is not None:
            special = [*context.model.eos_ids, *context.model.tokenizer.inner.all_special_ids]
            tilt = Quoting(tilt, rarity > 0.5, rarity.long().new_tensor(special))
        if self.keeps_answers:
            tilt = NoEndAtColon.around(tilt, context)
        return replace(request, tilt=tilt)

    def adjusted(
        self, temperature: float, settings: Mapping[str, float], strength: float, context: Context
    ) -> Calibrated:
        """Return a copy with these settings. With no tilt, they become a bias and a penalty."""
        adjusted = copy(self)
        adjusted.temperature = temperature
        if self.tilt:
            adjusted.settings, adjusted.strength = settings, strength
            adjusted.keeps_answers &= bool(strength)
            return adjusted
        adjusted.bias = {at: strength * x for at, x in self.bias.items() if strength}
        if end := settings.get("end"):
            adjusted.bias |= dict.fromkeys(map(str, context.model.eos_ids), end)
        adjusted.presence_penalty = -settings.get("repetition", 0) or 0.0
        adjusted.penalize_prompt &= bool(adjusted.presence_penalty)
        return adjusted

    def unfitted(self) -> Calibrated:
        """Return the other sampler alone."""
        plain = Calibrated(proposal=self.proposal, temperature=self.temperature)
        plain.identity = self.identity
        return plain

    def needs(self, context: Context) -> set[Ability]:
        # This is asked of a finished run too, which must load no model.
        own: dict[Ability, object] = {
            "tilt": self.tilt,
            "bias": self.bias,
            "presence_penalty": self.presence_penalty,
        }
        return {ability for ability in own if own[ability]} | self._base(context).needs(context)

    def check(self, context: Context) -> None:
        self._base(context).check(context)
        self.check_abilities(context)
        for spec in self.tilt:
            context.feature(spec).check(context)
        context.backend.check_request(replace(self, tilt={}).request(context))

    def aims(self, context: Context) -> list[str]:
        return [*self._base(context).aims(context)]

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {
            "base": self._base(context).signature(context),
            "features": [context.feature(spec).signature(context) for spec in self.tilt],
            "fit": digest(self.parameters),
        }

    @property
    def parameters(self) -> dict[str, object]:
        """The proposal, the temperature, and the other fields that are not at their defaults."""
        plain = vars(Calibrated())
        changed = {name: x for name in plain if (x := getattr(self, name)) != plain[name]}
        return {"proposal": self.proposal, "temperature": self.temperature, **changed}

    def _base(self, context: Context) -> Sampler:
        return sampler_at(self.proposal, self.temperature, context)

    def _term(self, spec: str, context: Context) -> WeightedFeature:
        load = partial(WeightedFeature.unpacked, spec, self.tilt[spec], context)
        term = context.shared((WeightedFeature, spec, self.tilt[spec], context.model), load)
        return replace(term, weights=self.strength * term.weights).with_settings(self.settings)


@dataclass(kw_only=True)
class CalibratedSir(Sir):
    """Picks among several candidates from a calibrated proposal."""

    calibrated: Calibrated

    def sampler(self, context: Context) -> Sampler:
        return self.calibrated
