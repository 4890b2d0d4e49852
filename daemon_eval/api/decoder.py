"""The decoder contract."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from annotated_types import Ge

from daemon_eval.api.backend import Ability
from daemon_eval.api.component import Component, SelfContained
from daemon_eval.api.context import Context
from daemon_eval.api.example import Example
from daemon_eval.api.goal import Goal
from daemon_eval.api.request import Continuation, Likelihood, Prompt, Request
from daemon_eval.util.errors import UserError


@dataclass(frozen=True)
class Constraint:
    """How a fit did on one metric. `target` and `reached` are in table units."""

    metric: str
    target: float
    reached: float
    mu: float
    met: bool
    goal: Goal | None = None  # where the user gave one; `target` is then the bound that matters


@dataclass(frozen=True)
class Fit:
    """Plain data. `parameters` is what the decoder needs; the rest is for the report."""

    parameters: Mapping[str, Any]
    constraints: Sequence[Constraint] = ()
    effective_sample_size: float | None = None
    generated_tokens: int = 0
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class HumanLikelihood:
    """Log-probabilities of one human text. A decoder that knows its own gives it as both."""

    tokens: int
    base: float
    estimate: float  # may be optimistic
    bound: float  # in expectation, no higher than the truth

    @classmethod
    def of(cls, scored: Likelihood, estimated_gain: float = 0, bound_gain: float = 0) -> Self:
        """From `score_references`, with what the decoder gains over its proposal."""
        base, proposal = scored.under
        tokens = len(scored.token_ids) + scored.ended
        return cls(tokens, base, proposal + estimated_gain, proposal + bound_gain)


class Decoder(Component, ABC):
    is_random: ClassVar[bool] = True  # if not, it runs once however many seeds there are

    @abstractmethod
    def generate(self, prompts: Sequence[Prompt], context: Context) -> Sequence[Continuation | str]:
        """One continuation of each prompt, within `context.request`'s length and rules."""

    def needs(self, context: Context) -> set[Ability]:
        """What the backend must be able to do."""
        return {"sample"}

    @property
    def width(self) -> int:
        """The sequences held at once for each prompt. It sets the batch size."""
        return 1

    def aims(self, context: Context) -> Sequence[str]:
        """The metrics that it picks its texts by, which are then no independent evidence."""
        return ()

    def seen_documents(self) -> Collection[str]:
        """Those that it has learnt from already, as `Example.document` names them."""
        return ()

    def fit(self, examples: Sequence[Example], context: Context) -> Fit | Mapping[str, Any]:
        """Optional. It is given the fitting split only, and may return just the parameters."""
        raise NotImplementedError

    def with_fit(self, parameters: Mapping[str, Any], context: Context) -> "Decoder":
        """The decoder that a fit describes: by default, this dataclass with those fields."""
        return replace(self, **parameters)  # type: ignore[type-var]

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: Context
    ) -> Sequence[HumanLikelihood] | None:
        """Optional: of each example's reference, given what was generated for its prompt."""
        return None

    @classmethod
    def has_fit(cls) -> bool:
        return cls.fit is not Decoder.fit

    def check_abilities(self, context: Context) -> None:
        """Raise `UserError` if the backend lacks an ability that `needs` names."""
        needed = self.needs(context)
        if needed and (missing := " and ".join(sorted(needed - context.backend.abilities))):
            raise UserError(
                f"{self.identity.label} needs a backend with the ability {missing}, which "
                f"{context.backend.identity.label} lacks. Choose another --backend, or leave it "
                "out. If a saved fit chose it, fit again on this backend."
            )


@dataclass(kw_only=True)
class Sampler(SelfContained, Decoder):
    """A decoder that is one request to the backend. Any of them can be DAEMON's proposal."""

    temperature: Annotated[float, Ge(0)] = 1.0

    def request(self, context: Context) -> Request:
        """Subclasses add their truncation or logits processors to this."""
        return replace(context.request, temperature=self.temperature)

    def needs(self, context: Context) -> set[Ability]:
        return {"sample", "processors"} if self.request(context).processors else {"sample"}

    def check(self, context: Context) -> None:
        self.check_abilities(context)
        context.backend.check_request(self.request(context))

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        return [only for (only,) in context.sample(prompts, self.request(context))]

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: Context
    ) -> list[HumanLikelihood] | None:
        likelihoods = score_references(examples, self.request(context), context)
        return None if likelihoods is None else list(map(HumanLikelihood.of, likelihoods))


def score_references(
    examples: Sequence[Example], proposal: Request, context: Context
) -> list[Likelihood] | None:
    """Score the references under plain sampling and under a proposal, for `HumanLikelihood.of`.

    It returns None where they have no finite probability, or the model must reason first.

    Args:
        examples: The examples whose references are scored.
        proposal: The request by which the decoder draws its candidates.
        context: The run.
    """
    backend, request = context.backend, context.request
    if proposal.truncates or "score" not in backend.abilities or backend.reasons(request):
        return None
    prompts, references = [e.prompt for e in examples], [e.reference for e in examples]
    as_cut = replace(request, max_new_tokens=context.limit)
    return backend.score(prompts, references, as_cut, [request, proposal])


def sample_trained(
    trained: Context, base: Context, prompts: Sequence[Prompt], count: int = 1
) -> list[Continuation]:
    """Draw plainly from a trained model, and give each text its likelihood under the base model.

    Args:
        trained: A context whose model was trained from the base.
        base: The run's own context.
        prompts: The prompts to continue.
        count: The number of texts for each prompt. They come one after another.
    """
    request = base.request
    groups = trained.sample(prompts, replace(request, count=count))
    drawn = [each for group in groups for each in group]
    known = {at: each.token_ids for at, each in enumerate(drawn) if each.token_ids is not None}
    reading = [prompts[at // count].text for at in known], [*known.values()], request, [request]
    own = [drawn[at].proposal_logprob for at in known]
    # A draw counts only the end-of-text token that it took, and a score counts them all.
    if None in own or (request.stop_at_eos and len(base.model.eos_ids) > 1):
        own = [each.under[0] for each in trained.backend.score(*reading)]
    for at, theirs, before in zip(known, own, base.backend.score(*reading), strict=True):
        ratio = (theirs or 0) - before.under[0]
        drawn[at] = replace(drawn[at], logprob=before.logprob, log_ratio=ratio)
    return drawn
