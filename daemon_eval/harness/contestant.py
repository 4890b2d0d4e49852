"""One decoder's way through a run: check, fit, generate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from daemon_eval.backend import Continuation, Prompt
from daemon_eval.context import Context
from daemon_eval.decoder import Decoder, Fit, HumanLikelihood
from daemon_eval.errors import UserError
from daemon_eval.example import Example, documents_of
from daemon_eval.harness.saved_fit import Conditions, SavedFit, fingerprint
from daemon_eval.limits import check_width
from daemon_eval.reasoning import has_reasoned
from daemon_eval.registry import Registry
from daemon_eval.spec import Spec
from daemon_eval.storage import to_json


@dataclass
class Contestant:
    name: str
    decoder: Decoder
    saved: SavedFit | None = None

    @classmethod
    def enter(cls, wanted: Any, context: Context, saved: SavedFit | None = None) -> "Contestant":
        """From a SPEC or an object of the caller's. `saved` is its fit, if that is already read."""
        saved = saved or saved_fit_in(wanted, context.registry)
        if saved is None:
            name = wanted if isinstance(wanted, str) else context.registry.adopt("decoder", wanted)
            return cls(name, context.decoder(name))
        name = wanted if isinstance(wanted, str) else saved.decoder
        spec = Spec.parse(name)
        options = spec.without("fit").options
        fitted, decoder = Spec.parse(saved.decoder), context.decoder(saved.decoder)
        if fitted.name != spec.name or decoder.identity.spec != (
            context.decoder(str(Spec(spec.name, {**fitted.options, **options}))).identity.spec
        ):
            raise UserError(
                f"{name} does not match its fit, which is for {decoder.identity.spec}. "
                f"Write {fitted.name}:fit=FILE with no other option, or fit again."
            )
        return cls(name, decoder, saved)

    @property
    def needs_fit(self) -> bool:
        return self.decoder.has_fit() and self.saved is None

    def check(self, context: Context) -> None:
        if self.saved:
            self.saved.check(context)
        decoder = self.ready(context)
        with decoder.blamed("its own check"):
            check_width(self.name, decoder.width, context.request.max_new_tokens)
            decoder.check(context)
            context.require(decoder.needs(context), decoder)
            context.signature(decoder)  # finds out now whether its models exist

    def fit(self, examples: Sequence[Example], context: Context) -> SavedFit:
        from pydantic import TypeAdapter

        def compute() -> Fit:
            with self.decoder.blamed("to fit"):
                found = self.decoder.fit(examples, context)
                to_json(found)  # refuses all but plain data
            return found if isinstance(found, Fit) else Fit(found)

        before = context.work.seconds
        inputs = [context.signature(self.decoder), context.constraints, context.goals, examples]
        fit = TypeAdapter(Fit).validate_python(context.work.once("fit", inputs, compute))
        self.saved = SavedFit(
            self.name,
            Conditions.of(context),
            {each.metric: fingerprint(each.metric, context) for each in fit.constraints},
            documents_of(examples),
            len(examples),
            context.work.seconds - before,
            fit,
        )
        return self.saved

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        decoder = self.ready(context)

        def batch_size() -> int:
            return (
                context.prompts_per_batch(prompts, decoder.width) if decoder.needs(context) else 64
            )

        stored = context.work.map(
            "generations",
            self.name,
            self.signature(context),
            prompts,
            batch_size,
            lambda batch: decoder.checked_generate(batch, context),
        )
        return [Continuation(**each) for each in stored]

    def likelihoods(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: Context
    ) -> list[HumanLikelihood] | None:
        """None where the decoder has no finite perplexity, or has one that reasoning hides."""
        if any(map(has_reasoned, generated)):
            return None
        decoder = self.ready(context)

        def compute(batch: Sequence[tuple[Example, Continuation]]) -> Sequence[object]:
            with decoder.blamed("to give log-probabilities"):
                found = decoder.log_probability(
                    [e for e, _ in batch], [g for _, g in batch], context
                )
            if found is None or not all(
                math.isfinite(x.base + x.estimate + x.bound) for x in found
            ):
                return [None] * len(batch)
            return found

        stored = context.work.map(
            "likelihoods",
            f"{self.name}: perplexity",
            self.signature(context),
            list(zip(examples, generated, strict=True)),
            lambda: 64,
            compute,
        )
        return None if None in stored else [HumanLikelihood(**each) for each in stored]

    def ready(self, context: Context) -> Decoder:
        if self.saved is None:
            return self.decoder
        with self.decoder.blamed("to use its fit"):
            fitted = self.decoder.with_fit(self.saved.fit.parameters, context)
        vars(fitted)["identity"] = replace(self.decoder.identity, label=self.name)
        return fitted

    def signature(self, context: Context) -> object:
        return [context.signature(self.ready(context)), self.saved and self.saved.fit.parameters]


def saved_fit_in(wanted: Any, registry: Registry) -> SavedFit | None:
    """The fit that a decoder's SPEC names, or that the caller passed as the decoder."""
    if not isinstance(wanted, str):
        return wanted if isinstance(wanted, SavedFit) else None
    spec = Spec.parse(wanted)
    if "fit" in spec.options and registry.find("decoder", spec.name).has_fit:
        return SavedFit.load(str(spec.options["fit"]))
    return None
