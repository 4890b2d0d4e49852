"""DAEMON, with a calibrated proposal that does most of the work, and μ for what is left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt

from daemon_eval import (
    Context,
    Decoder,
    Example,
    Fit,
    Register,
    Request,
    Sampler,
    UserError,
    energy,
    hookimpl,
    pursued_constraints,
)
from daemon_eval_plugins.decoders.daemon.calibrated import Calibrated, CalibratedSir
from daemon_eval_plugins.decoders.daemon.fitter import fit_on_samples
from daemon_eval_plugins.decoders.daemon.fitting import FitData, FittedResampler
from daemon_eval_plugins.decoders.daemon.search_space import (
    SearchSpace,
    must_answer,
    penalty_sees_prompt,
)
from daemon_eval_plugins.decoders.daemon.several_candidates import MORE_CANDIDATES
from daemon_eval_plugins.decoders.daemon.sir import Sir
from daemon_eval_plugins.decoders.daemon.token_bias import token_biases
from daemon_eval_plugins.decoders.resampler import sampler_at
from daemon_eval_plugins.engines import ENGINE_SETTINGS

_FEATURES = ("confidence", "token-bias", "low-rank-map", "seen", "topic", "end")
_CHAT_PROPOSAL, _CHAT_PROPOSAL_WITHOUT_TILT = "min-p:p=0.04", "min-p:p=0.1"
_COUNTED_PROMPTS = 256


@dataclass(kw_only=True)
class Daemon(FittedResampler):
    """Runs DAEMON (Ji et al. 2024) from one candidate, on logits that it fits to human text.

    Attributes:
        candidates: The number for each prompt. By default it is 1, or more if the targets need it.
        proposal: The SPEC of the sampler. By default it is `sample`, or on a chat `min-p`.
        features: The SPECs of the token features. The word `default` stands for the built-in ones.
        engine: An engine that `export` must be able to write the fit for.
        topic: A bias on the prompt's rare tokens. By default it is fitted.
        repetition: A bias on the tokens that were seen lately. By default it is fitted.
        end: A bias on the end-of-text token. By default it is fitted.
        sentence_end: A further bias on it after a sentence. By default it is fitted.
        fit_for: Whether μ is to match the constraints, or to make the human texts likely.
        draws: The number of samples for each prompt of a likelihood fit.
        ridge: The penalty on a large μ. By default it is the largest that meets the targets.
    """

    candidates: Annotated[int, Ge(1)] | None = None  # type: ignore[assignment]
    proposal: str | None = None  # type: ignore[assignment]
    features: tuple[str, ...] | str | None = None
    engine: Literal["transformers", "vllm", "sglang", "llama.cpp", "ollama"] | None = None
    topic: float | None = None
    repetition: float | None = None
    end: float | None = None
    sentence_end: float | None = None
    fit_for: Literal["metrics", "likelihood"] = "metrics"
    draws: Annotated[int, Ge(2)] | None = None
    ridge: Annotated[float, Gt(0)] | None = None

    @property
    def width(self) -> int:
        return self.candidates or MORE_CANDIDATES

    def metric_specs(self, context: Context) -> Sequence[str]:
        if self.fit_for == "likelihood":
            return context.constraints.specs
        return pursued_constraints(context, with_ending=True)

    def sampler(self, context: Context) -> Sampler:
        """Return the proposal as it is before anything is fitted."""
        # The tail of a chat model's distribution is noise, which would pass for human variety.
        chat = _CHAT_PROPOSAL if self._feature_specs(context) else _CHAT_PROPOSAL_WITHOUT_TILT
        truncates = context.request.chat and self.fit_for == "metrics"
        spec = self.proposal or (chat if truncates else "sample")
        base = sampler_at(spec, self.temperature, context)
        # A sampler such as model-card leaves its option unset, and finds its temperature elsewhere.
        temperature = base.temperature or base.request(context).temperature
        return self._identified(Calibrated(proposal=spec, temperature=temperature))

    def depends_on(self, context: Context) -> Mapping[str, object]:
        features = [context.feature(spec).signature(context) for spec in self._named_features]
        named = sorted(context.constraints.named)
        return {**super().depends_on(context), "features": features, "named": named}

    def check(self, context: Context) -> None:
        super().check(context)
        if self.draws and self.fit_for == "metrics":
            raise UserError("draws goes with fit-for=likelihood. Give candidates instead.")
        if self.fit_for == "likelihood" and context.constraints.goals:
            raise UserError(
                "fit-for=likelihood fits the human texts, and takes no target or bound. "
                "Leave out one or the other."
            )
        if self.fit_for == "likelihood" and (self.candidates == 1 or self.features or self.engine):
            raise UserError(
                "fit-for=likelihood picks among the model's own texts, so it takes 2 candidates or "
                "more, and no features or engine."
            )
        if (self.end or self.sentence_end) and not context.request.stop_at_eos:
            raise UserError(
                "Texts cut from documents never end early, so leave out end= and sentence-end=."
            )
        if self.engine:
            if (self.candidates or 1) > 1:
                raise UserError(f"{self.engine} cannot pick a candidate. Leave out candidates=.")
            ENGINE_SETTINGS[self.engine](self.sampler(context).request(context))
        self._check_features(context)
        self._check_settings_without_a_tilt(context)

    def fit(self, examples: Sequence[Example], context: Context) -> Fit:
        base = self.sampler(context)
        assert isinstance(base, Calibrated)
        read: Mapping[str, Any] = {}
        if specs := self._feature_specs(context):
            from daemon_eval_plugins.decoders.daemon.likelihood import fit_tilt

            features = [context.feature(spec) for spec in specs]
            # The exact model's proposal is the language model itself, so its features get no text.
            unread = self.fit_for == "likelihood"
            texts = [replace(each, reference="") if unread else each for each in examples]
            title = f"{self.identity.label}: human text"
            inputs = [
                [each.signature(context) for each in (*features, context.backend)],
                [self.identity.source(), replace(context.request, seed=0), texts],
            ]
            compute = partial(fit_tilt, features, texts, context, title)
            base.tilt, read = context.stored("tilt", inputs, compute)
            base.keeps_answers = must_answer(context) and not (unread or self.proposal)
        data = FitData(self, examples, context, read)
        if self.fit_for == "likelihood":
            return self._fit_likelihood(data, base)
        takes = partial(self._takes, context=context)
        if not specs and self._may_count_tokens(data, base):
            prompts = data.spread(_COUNTED_PROMPTS)
            sampled = [only.text for (only,) in data.samples("counts", base, 1, prompts)]
            base.bias = token_biases([each.reference for each in examples], sampled, context)
        fixed = {**self._settings, **({"temperature": 0.0} if self.has_temperature else {})}
        space = SearchSpace(base, fixed, takes, context)
        return fit_on_samples(data, space, 1 if self.engine else self.candidates, self.ridge)

    def with_fit(self, parameters: Mapping[str, Any], context: Context) -> Decoder:
        own = {each.name for each in fields(Calibrated)}
        calibrated = Calibrated(**{k: x for k, x in parameters.items() if k in own})
        if parameters["candidates"] == 1:
            return self._identified(calibrated)
        sir = {k: x for k, x in parameters.items() if k in {f.name for f in fields(Sir)}}
        if len(sir) == len(parameters):
            return Sir(**sir)
        return CalibratedSir(**sir, calibrated=self._identified(calibrated))

    def _fit_likelihood(self, data: FitData, base: Calibrated) -> Fit:
        proposal = base.adjusted(base.temperature, self._settings, 1.0, data.context)
        data.one_word = True  # Every human text must keep a probability.
        features = data.draw("fit", proposal, self.draws or self.width)
        solution = energy.fit_likelihood(
            energy.with_missing_flags(features),
            energy.with_missing_flags(data.human),
            self.ridge or energy.RIDGE,
        )
        fit = data.report(solution, proposal.parameters, self.width)
        return replace(fit, notes=["This fit is for likelihood, and does not aim at the targets."])

    @property
    def _settings(self) -> dict[str, float]:
        given = {
            "topic": self.topic,
            "repetition": self.repetition,
            "end": self.end,
            "sentence-end": self.sentence_end,
        }
        return {name: x for name, x in given.items() if x is not None}

    @property
    def _named_features(self) -> list[str]:
        named = [self.features] if isinstance(self.features, str) else self.features
        wanted = ["default"] if named is None else named
        specs = (x for each in wanted for x in (_FEATURES if each == "default" else [each]))
        return list(dict.fromkeys(specs))

    def _feature_specs(self, context: Context) -> list[str]:
        """Return the features to fit. There are none unless the logits can be read and changed."""
        request = context.request
        needed = {"tilt", "read", "embeddings"}
        # People's texts have no reasoning, so they say nothing of the tokens inside it.
        if self.engine or not needed <= context.backend.abilities or _reasons(context):
            return []
        specs = [each for each in self._named_features if each != "end" or request.stop_at_eos]
        if self.fit_for == "metrics":
            return specs
        given = {name for name, x in self._settings.items() if x}
        return [spec for spec in specs if given & context.feature(spec).settings.keys()]

    def _check_features(self, context: Context) -> None:
        named = [context.feature(spec) for spec in self._named_features]
        wanted = [name for name, x in self._settings.items() if x]
        if not (wanted or self.features):
            return
        specs = self._feature_specs(context)
        for feature in named:
            feature.check(context)
        offered = {name for spec in specs for name in context.feature(spec).settings}
        if self.features and not specs:
            raise UserError(
                "These token features cannot be fitted. They need a model that runs here and does "
                "not reason, no engine=, and for `end` texts that may end. Leave out features=."
            )
        for name in wanted:
            if name not in (offered if specs else ("end", "repetition")):
                raise UserError(
                    f"{name}= needs a token feature that has this setting, and a backend with the "
                    "ability tilt. Leave it out, or run the model here with the default features."
                )

    def _check_settings_without_a_tilt(self, context: Context) -> None:
        if not (self.end or self.repetition) or self._feature_specs(context):
            return
        plain, takes = self.sampler(context).request(context), partial(self._takes, context=context)
        where = self.engine or context.backend.identity.label
        if self.end and not takes(replace(plain, bias={0: self.end})):
            raise UserError(f"{where} takes no such bias on a token. Leave out end=.")
        if self.repetition and penalty_sees_prompt(plain, -self.repetition, takes) is None:
            raise UserError(f"{where} takes no such presence penalty. Leave out repetition=.")

    def _may_count_tokens(self, data: FitData, base: Calibrated) -> bool:
        """Tell whether biases on tokens can take the place of the features."""
        context = data.context
        return (
            self.features is None
            and data.has_references
            and context.backend.tokenizer is not None
            and not context.backend.reasons(context.request)
            and self._takes(replace(base.request(context), bias={0: 1.0}), context)
        )

    def _takes(self, request: Request, context: Context) -> bool:
        """Tell whether the backend, and any engine that the fit is for, can run a request."""
        abilities = context.backend.abilities
        if not request.needs <= abilities or (request.bias and "bias" not in abilities):
            return False
        try:
            context.backend.check_request(request)
            if self.engine:
                ENGINE_SETTINGS[self.engine](request)
        except UserError:
            return False
        return True

    def _identified(self, proposal: Calibrated) -> Calibrated:
        proposal.identity = self.identity
        return proposal


def _reasons(context: Context) -> bool:
    """Tell whether the model reasons. That is stored, so that a finished run loads no tokenizer."""
    inputs = [context.backend.signature(context), replace(context.request, seed=0)]
    return bool(
        context.stored("reasons", inputs, partial(context.backend.reasons, context.request))
    )


@hookimpl
def register_decoders(register: Register) -> None:
    register("daemon", Daemon)
