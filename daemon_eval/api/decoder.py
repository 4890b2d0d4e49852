"""The decoder contract, and the fits and likelihoods that a decoder may report."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self, TypeGuard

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
    """How well a fit matched one metric. It is a row of the fit's table.

    Attributes:
        metric: The metric's SPEC.
        target: The mean that was wanted, in the table's units. With a goal, it is the bound that
            matters.
        reached: The mean that the fit reached on the fitting prompts, in the table's units.
        mu: The fitted weight, per unit of the raw metric. A positive one lowers the mean.
        met: Whether the fit came close enough to the target.
        goal: The user's goal, if one replaced the human mean.
    """

    metric: str
    target: float
    reached: float
    mu: float
    met: bool
    goal: Goal | None = None


@dataclass(frozen=True)
class Fit:
    """What `Decoder.fit` learned. It must be plain data, since it is saved as JSON.

    Attributes:
        parameters: What `Decoder.with_fit` needs. The other fields are only reported.
        constraints: How well each metric was matched.
        effective_sample_size: How many of a prompt's candidates had a real chance of being kept.
        generated_tokens: The number of tokens that were generated for the fit.
        notes: Sentences to print under the fit's table.
        is_per_token: Whether the fitted decoder looks at one token at a time, and never at a whole
            text. Such a fit may be used with any length limit and any system prompt.
    """

    parameters: Mapping[str, Any] = field(repr=False)  # They may be a megabyte of weights.
    constraints: Sequence[Constraint] = ()
    effective_sample_size: float | None = None
    generated_tokens: int = 0
    notes: Sequence[str] = ()
    is_per_token: bool = False


@dataclass(frozen=True)
class HumanLikelihood:
    """The log-probability of one human text under a decoder, from which perplexities are made.

    A decoder that knows the exact value gives it as both `estimate` and `bound`.

    Attributes:
        tokens: The text's length, with its end-of-text token if that counts.
        base: The log-probability under plain sampling from the model.
        estimate: An estimate of the log-probability under the decoder. It may be optimistic.
        bound: An estimate that, in expectation, is no higher than the truth.
    """

    tokens: int
    base: float
    estimate: float
    bound: float

    @classmethod
    def of(cls, scored: Likelihood, estimated_gain: float = 0, bound_gain: float = 0) -> Self:
        """Make one from a result of `score_references`.

        Args:
            scored: The text's likelihood under plain sampling and under the proposal.
            estimated_gain: The log-probability that the decoder adds to its proposal's, by the
                optimistic estimate.
            bound_gain: The same, by the pessimistic one.
        """
        base, proposal = scored.under
        tokens = len(scored.token_ids) + scored.ended
        return cls(tokens, base, proposal + estimated_gain, proposal + bound_gain)


class Decoder(Component, ABC):
    """A way to continue prompts, which gets a row in the table. It must define `generate`.

    A run calls `check`, then `fit` and `with_fit` if the decoder has a fit, and then `generate` for
    each batch of prompts. Batches may go to other processes, so keep no state between them.

    Attributes:
        is_random: Whether its texts depend on the seed, which is the default. If they do not, it
            runs once however many seeds there are.
    """

    is_random: ClassVar[bool] = True

    @abstractmethod
    def generate(self, prompts: Sequence[Prompt], context: Context) -> Sequence[Continuation | str]:
        """Return one continuation of each prompt, with its leading space and without the prompt.

        A text that is too long is cut to the run's limit.

        Args:
            prompts: A batch of prompts.
            context: The run. Its `request` gives the length, the end-of-text rule and the seed.
        """

    def needs(self, context: Context) -> set[Ability]:
        """Return the abilities that the backend must have. It is empty if no backend is used.

        Args:
            context: The run.
        """
        return {"sample"}

    @property
    def width(self) -> int:
        """The number of sequences held at once for each prompt, which sets the batch size."""
        return 1

    def aims(self, context: Context) -> Sequence[str]:
        """Return the SPECs of the metrics by which the decoder picks its texts.

        The table sets those columns apart, since they are no independent evidence.

        Args:
            context: The run.
        """
        return ()

    def seen_documents(self) -> Collection[str]:
        """Return the documents that it has already learnt from, as `Example.document` names them.

        A run keeps them out of its evaluation.
        """
        return ()

    def fit(self, examples: Sequence[Example], context: Context) -> Fit | Mapping[str, Any]:
        """Learn from human text, and return a `Fit` or just its parameters. This is optional.

        A decoder that defines it works with the command `fit`, and gets the option `fit=FILE`.

        Args:
            examples: The fitting examples. The evaluation examples are never given.
            context: The run. Its `constraints` are the metrics that the user wants fitted.
        """
        raise NotImplementedError

    def with_fit(self, parameters: Mapping[str, Any], context: Context) -> Decoder:
        """Return the fitted decoder. By default it is this dataclass with its fields replaced.

        Args:
            parameters: The fit's parameters, as they come back from JSON.
            context: The run.
        """
        return replace(self, **parameters)  # type: ignore[type-var]

    def log_probability(
        self, examples: Sequence[Example], generated: Sequence[Continuation], context: Context
    ) -> Sequence[HumanLikelihood] | None:
        """Return how likely the decoder is to write each reference, or None if that is unknown.

        A decoder that defines this gets the perplexity columns.

        Args:
            examples: A batch of evaluation examples.
            generated: What `generate` returned for each example's prompt.
            context: The run.
        """
        return None

    @classmethod
    def has_fit(cls) -> bool:
        """Tell whether this class defines `fit`.

        :meta private:
        """
        return cls.fit is not Decoder.fit

    def check_abilities(self, context: Context) -> None:
        """Raise `UserError` if the backend lacks an ability that `needs` names.

        :meta private:
        """
        needed = self.needs(context)
        if needed and (missing := " and ".join(sorted(needed - context.backend.abilities))):
            raise UserError(
                f"{self.identity.label} needs a backend with the ability {missing}, which "
                f"{context.backend.identity.label} lacks. Choose another --backend, or leave it "
                "out. If a saved fit chose it, fit again on this backend."
            )


@dataclass(kw_only=True)
class Sampler(SelfContained, Decoder):
    """A decoder that is a single request to the backend. A subclass need only define `request`.

    Every sampler gets perplexities where they are finite, and can be DAEMON's proposal.

    Attributes:
        temperature: The number that divides the logits. At 0 the likeliest token is taken.
    """

    temperature: Annotated[float, Ge(0)] = 1.0

    def request(self, context: Context) -> Request:
        """Return the request to sample with. A subclass adds its truncation or processors.

        For example: `return dataclasses.replace(super().request(context), top_k=self.k)`.

        Args:
            context: The run.
        """
        return replace(context.request, temperature=self.temperature)

    def needs(self, context: Context) -> set[Ability]:
        return {"sample", *self.request(context).needs}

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


def is_one_request(decoder: Decoder) -> TypeGuard[Sampler]:
    """Tell whether a decoder only samples, so that another engine could do the same."""
    return isinstance(decoder, Sampler) and type(decoder).generate is Sampler.generate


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
    inputs = [prompts[at // count].text for at in known], [*known.values()], request, [request]
    own = [drawn[at].proposal_logprob for at in known]
    # A draw counts only the end-of-text token that it took, and a score counts them all.
    if None in own or (request.stop_at_eos and len(base.model.eos_ids) > 1):
        own = [each.under[0] for each in trained.backend.score(*inputs)]
    for at, in_trained, in_base in zip(known, own, base.backend.score(*inputs), strict=True):
        ratio = (in_trained or 0) - in_base.under[0]
        drawn[at] = replace(drawn[at], logprob=in_base.logprob, log_ratio=ratio)
    return drawn
