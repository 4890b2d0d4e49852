"""In a run, a decoder is checked, then fitted, and then generates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from daemon_eval.api.decoder import Decoder, Fit
from daemon_eval.api.example import Example, documents_of
from daemon_eval.api.reasoning import UNFINISHED
from daemon_eval.api.request import Continuation, Prompt
from daemon_eval.api.text import Text
from daemon_eval.harness.fit_conditions import check_conditions, conditions_of, metric_fingerprint
from daemon_eval.harness.metric_suite import MetricSuite
from daemon_eval.harness.perplexity import perplexity_of
from daemon_eval.harness.system import BySeed, Generations, System
from daemon_eval.results.results import Tuning
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.context import RunContext
from daemon_eval.runtime.registry import Registry
from daemon_eval.stats.intervals import Tally
from daemon_eval.util.errors import UserError, excerpt
from daemon_eval.util.limits import check_width
from daemon_eval.util.spec import Spec
from daemon_eval.util.storage import to_json

_BATCH_SIZE_WITHOUT_BACKEND = 64


@dataclass
class DecoderRun(System):
    """A decoder with its fit.

    Attributes:
        decoder: The decoder as the user gave it. `fitted_decoder` returns the one that generates.
        saved: Its fit, once it has been read or made.
        tuning: How it was chosen, if it won a grid.
        with_perplexity: Whether generating also measures the perplexity of the human texts.
        spec: Its SPEC as the user wrote it, if its name is a label.
    """

    decoder: Decoder
    saved: SavedFit | None = None
    tuning: Tuning | None = None
    with_perplexity: bool = True
    spec: str | None = None

    @classmethod
    def of(cls, wanted: Any, context: RunContext, saved: SavedFit | None = None) -> DecoderRun:
        """Build the run from a SPEC or the caller's object. `saved` is its fit, if known."""
        if isinstance(wanted, str) and (label := _label_in(wanted, context.registry)):
            run = cls.of(str(Spec.parse(wanted).without("label")), context, saved)
            return replace(run, name=label, spec=run.name)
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

    def check(self, context: RunContext) -> None:
        """Raise `UserError` if the decoder or its saved fit cannot work in this run."""
        if self.saved:
            check_conditions(self.saved, context)
        decoder = self.fitted_decoder(context)
        with decoder.blamed("its own check"):
            check_width(self.name, decoder.width, context.request.max_new_tokens)
            decoder.check(context)
            decoder.check_abilities(context)
            context.signature(decoder)  # This finds out now whether its models exist.

    def fit(self, examples: Sequence[Example], metrics: MetricSuite, context: RunContext) -> System:
        if self.needs_fit:
            self.make_fit(examples, context)
        return self

    def make_fit(self, examples: Sequence[Example], context: RunContext) -> SavedFit:
        """Fit the decoder, keep the fit as `saved`, and return it."""
        from pydantic import TypeAdapter

        def compute() -> Fit:
            with self.decoder.blamed("to fit"):
                found = self.decoder.fit(examples, context)
                to_json(found)  # This refuses all but plain data.
            return found if isinstance(found, Fit) else Fit(found)

        before, constraints = context.cache.seconds, context.constraints
        inputs = [context.signature(self.decoder), constraints.specs, constraints.goals, examples]
        fit = TypeAdapter(Fit).validate_python(context.stored("fit", inputs, compute))
        self.saved = SavedFit(
            self.spec or self.name,
            conditions_of(context),
            {each.metric: metric_fingerprint(each.metric, context) for each in fit.constraints},
            documents_of(examples),
            len(examples),
            context.cache.seconds - before,
            fit,
        )
        return self.saved

    def generate(
        self, examples: Sequence[Example], context: RunContext, seeds: Sequence[int]
    ) -> Generations:
        decoder = self.fitted_decoder(context)
        prompts = [example.as_prompt() for example in examples]
        batch_size = (
            partial(context.prompts_per_batch, prompts, decoder.width)
            if decoder.needs(context)
            else _BATCH_SIZE_WITHOUT_BACKEND
        )
        drawn, before = dict[int, list[Continuation]](), context.cache.seconds
        for seed in seeds if decoder.is_random else seeds[:1]:
            seeded = context.with_seed(seed)
            compute = partial(decode, decoder, context=seeded)
            stored = context.cache.map(
                "generations", self.name, self.signature(seeded), prompts, batch_size, compute
            )
            drawn[seed] = [Continuation(**each) for each in stored]
        seconds = context.cache.seconds - before

        outputs = [output for group in drawn.values() for output in group]
        references = [example.reference for example in examples]
        return Generations(
            {
                seed: list(map(Text.drawn, prompts, drawn[seed], references, strict=True))
                for seed in drawn
            },
            {**self._row_fields(decoder, examples, drawn, context), "seconds": seconds},
            self.decoder.identity.spec,
            unfinished=sum(UNFINISHED in output.details for output in outputs),
            stopped=[UNFINISHED in x.details or bool(x.details.get("cut_off")) for x in outputs],
            copies=len(seeds) // len(drawn),
        )

    def answer(
        self, questions: Sequence[Example], context: RunContext, seeds: Sequence[int]
    ) -> BySeed:
        return replace(self, with_perplexity=False).generate(questions, context, seeds).by_seed

    def fitted_decoder(self, context: RunContext) -> Decoder:
        """Return the decoder that the fit describes, or the decoder itself if it has no fit."""
        if self.saved is None:
            return self.decoder
        with self.decoder.blamed("to use its fit"):
            fitted = self.decoder.with_fit(self.saved.fit.parameters, context)
        vars(fitted)["identity"] = replace(self.decoder.identity, label=self.name)
        return fitted

    def signature(self, context: RunContext) -> object:
        """Return all that the decoder's texts depend on, besides the prompts."""
        return [
            context.signature(self.fitted_decoder(context)),
            self.saved and self.saved.fit.parameters,
        ]

    def _row_fields(
        self,
        decoder: Decoder,
        examples: Sequence[Example],
        drawn: dict[int, list[Continuation]],
        context: RunContext,
    ) -> dict[str, Any]:
        """Return the fields of the decoder's `Row` that no metric gives."""
        outputs = [output for group in drawn.values() for output in group]
        ratios, documents = [each.log_ratio for each in outputs], [e.document for e in examples]
        aims = [*decoder.aims(context), *(self.saved.constraints if self.saved else [])]
        aims += [self.tuning.metric] if self.tuning and not self.tuning.by_verdict else []
        perplexity = None
        if self.with_perplexity:
            perplexity = perplexity_of(self.name, decoder, self.signature, examples, drawn, context)
        return {
            "model": context.model.name,
            "generated_tokens": sum(output.generated_tokens or 0 for output in outputs),
            "aims": list(dict.fromkeys(aims)),
            "perplexity": perplexity,
            "fit": self.saved,
            "tuning": self.tuning,
            "kl": None if None in ratios else Tally.of(ratios, documents).estimate(float),
        }


def decode(decoder: Decoder, prompts: Sequence[Prompt], context: RunContext) -> list[Continuation]:
    """Run a decoder on one batch, trace any fault to its plugin, and apply the run's limits."""
    with decoder.blamed(f"on the batch that starts with {excerpt(prompts[0].text)}"):
        outputs = decoder.generate(prompts, context)
        if isinstance(outputs, str) or len(outputs) != len(prompts):
            raise decoder.fault(f"must return a list of {len(prompts)} texts, one per prompt.")
    for prompt, output in zip(prompts, outputs, strict=True):
        if not isinstance(output, str | Continuation):
            raise decoder.fault(f"returned {output!r}, not text, for {excerpt(prompt.text)}.")
    return list(map(context.within_limits, outputs))


def _label_in(wanted: str, registry: Registry) -> str | None:
    """Return the option `label`, which any decoder takes unless it has one of its own."""
    spec = Spec.parse(wanted)
    label = spec.options.get("label")
    if label is None or any(x.name == "label" for x in registry.find("decoder", spec.name).options):
        return None
    if not (isinstance(label, str) and label.strip()):
        raise UserError(f"In {wanted!r}, the label must be one text that is not empty.")
    return label


def saved_fit_in(wanted: Any, registry: Registry) -> SavedFit | None:
    """Return the fit that a decoder's SPEC names, or that the caller passed as the decoder."""
    if not isinstance(wanted, str):
        return wanted if isinstance(wanted, SavedFit) else None
    spec = Spec.parse(wanted)
    if "fit" in spec.options and registry.find("decoder", spec.name).has_fit:
        return SavedFit.load(str(spec.options["fit"]))
    return None
