"""The decoder contract."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from annotated_types import Ge

from daemon_eval.backend import Ability, Continuation, Likelihood, Prompt, Request
from daemon_eval.component import Component, SelfContained
from daemon_eval.errors import excerpt
from daemon_eval.example import Example
from daemon_eval.goal import Goal

if TYPE_CHECKING:
    from daemon_eval.context import Context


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
        """From `Context.score_references`, with what the decoder gains over its proposal."""
        base, proposal = scored.under
        tokens = len(scored.token_ids) + scored.ended
        return cls(tokens, base, proposal + estimated_gain, proposal + bound_gain)


class Decoder(Component, ABC):
    is_random: ClassVar[bool] = True  # if not, it runs once however many seeds there are

    @abstractmethod
    def generate(
        self, prompts: Sequence[Prompt], context: "Context"
    ) -> Sequence[Continuation | str]:
        """One continuation of each prompt, within `context.request`'s length and rules."""

    def needs(self, context: "Context") -> set[Ability]:
        """What the backend must be able to do."""
        return {"sample"}

    @property
    def width(self) -> int:
        """The sequences held at once for each prompt. It sets the batch size."""
        return 1

    def aims(self, context: "Context") -> Sequence[str]:
        """The metrics that it picks its texts by, which are then no independent evidence."""
        return ()

    def seen_documents(self) -> Collection[str]:
        """Those that it has learnt from already, as `Example.document` names them."""
        return ()

    def fit(self, examples: Sequence[Example], context: "Context") -> Fit | Mapping[str, Any]:
        """Optional. It is given the fitting split only, and may return just the parameters."""
        raise NotImplementedError

    def with_fit(self, parameters: Mapping[str, Any], context: "Context") -> "Decoder":
        """The decoder that a fit describes: by default, this dataclass with those fields."""
        return replace(self, **parameters)  # type: ignore[type-var]

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: "Context"
    ) -> Sequence[HumanLikelihood] | None:
        """Optional: of each example's reference, given what was generated for its prompt."""
        return None

    @classmethod
    def has_fit(cls) -> bool:
        return cls.fit is not Decoder.fit

    def checked_generate(self, prompts: Sequence[Prompt], context: "Context") -> list[Continuation]:
        """`generate`, with any fault traced to the plugin, and every cost filled in."""
        with self.blamed(f"on the batch that starts with {excerpt(prompts[0].text)}"):
            outputs = self.generate(prompts, context)
            if isinstance(outputs, str) or len(outputs) != len(prompts):
                raise self.fault(f"must return a list of {len(prompts)} texts, one per prompt.")
        continuations = []
        for prompt, output in zip(prompts, outputs, strict=True):
            if not isinstance(output, str | Continuation):
                raise self.fault(f"returned {output!r}, not text, for {excerpt(prompt.text)}.")
            continuations.append(context.within_limits(output))
        return continuations


@dataclass(kw_only=True)
class Sampler(SelfContained, Decoder):
    """A decoder that is one request to the backend. Any of them can be DAEMON's proposal."""

    temperature: Annotated[float, Ge(0)] = 1.0

    def request(self, context: "Context") -> Request:
        """Subclasses add their truncation or logits processors to this."""
        return replace(context.request, temperature=self.temperature)

    def needs(self, context: "Context") -> set[Ability]:
        return {"sample", "processors"} if self.request(context).processors else {"sample"}

    def check(self, context: "Context") -> None:
        context.require(self.needs(context), self)
        context.backend.check_request(self.request(context))

    def generate(self, prompts: Sequence[Prompt], context: "Context") -> list[Continuation]:
        return [only for (only,) in context.sample(prompts, self.request(context))]

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: "Context"
    ) -> list[HumanLikelihood] | None:
        likelihoods = context.score_references(examples, self.request(context))
        return None if likelihoods is None else list(map(HumanLikelihood.of, likelihoods))
