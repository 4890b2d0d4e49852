"""A model that was trained from the run's, as a row beside the run's decoders."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Decoder,
    Example,
    HumanLikelihood,
    Prompt,
    Register,
    UserError,
    hookimpl,
    sample_trained,
    score_references,
    training_record,
)


@dataclass(kw_only=True)
class Trained(Decoder):
    """Samples plainly from a model trained from the run's, which still scores its entropy.

    Attributes:
        model: The id or folder of the trained model, or of an adapter.
    """

    model: str

    def needs(self, context: Context) -> set[Ability]:
        return {"sample", "score"}

    def aims(self, context: Context) -> Sequence[str]:
        return list(training_record(self.model).get("aims", []))

    def seen_documents(self) -> Collection[str]:
        return list(training_record(self.model).get("documents", []))

    def check(self, context: Context) -> None:
        if not self._trained_context(context).model.tokenizer.is_like(context.model.tokenizer):
            raise UserError(
                f"{self.model} has another vocabulary than {context.model.name}, so it was not "
                "trained from it. Give its base model as --model."
            )

    def depends_on(self, context: Context) -> Mapping[str, object]:
        own = self._trained_context(context)
        return own.backend.depends_on(own)

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        return sample_trained(self._trained_context(context), context, prompts)

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: Context
    ) -> list[HumanLikelihood]:
        base, own = (
            score_references(examples, context.request, each) or []
            for each in (context, self._trained_context(context))
        )
        return [
            replace(HumanLikelihood.of(trained), base=before.under[0])
            for before, trained in zip(base, own, strict=True)
        ]

    def _trained_context(self, context: Context) -> Context:
        return context.with_model(self.model)


@hookimpl
def register_decoders(register: Register) -> None:
    register("trained", Trained)
