"""What goes to a backend and what comes back, as plain data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from daemon_eval.util.digest import digest

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

# As in transformers, a processor maps the token ids so far and the logits to new logits.
LogitsProcessor = Callable[["Tensor", "Tensor"], "Tensor"]


@dataclass(frozen=True)
class Prompt:
    """A text for a decoder to continue. It holds nothing of the human reference.

    Attributes:
        id: A stable name, from which `Request.stream` derives the prompt's random numbers.
        text: The prompt, before any chat template is applied.
        columns: The other fields of the corpus's row.
        token_ids: Ids for `Backend.start` to read in place of the text, if there are any.
    """

    id: str
    text: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    token_ids: Sequence[int] | None = None


@dataclass(frozen=True)
class Request:
    """How a backend is to sample.

    To make one, start from `Context.request` and use `dataclasses.replace`. The logits pass through
    the biases, the processors, the temperature and the truncation, in that order. A truncation that
    is None is off.

    Attributes:
        max_new_tokens: The greatest length of a continuation, in the model's tokens.
        count: The number of candidates to draw for each prompt.
        temperature: The number that divides the logits. At 0 the likeliest token is taken.
        top_k: Keep only this many of the likeliest tokens.
        top_p: Keep the likeliest tokens, up to this total probability.
        typical_p: Keep the tokens whose surprise is nearest the entropy, up to this probability.
        min_p: Keep the tokens with at least this share of the likeliest one's probability.
        epsilon: Keep the tokens with at least this probability.
        eta: Keep the tokens with a probability of at least min(eta, √eta × exp(−entropy)).
        bias: A number to add to the logit of each of these token ids.
        stop_at_eos: Whether a text may end early. If not, no end-of-text token is ever drawn.
        stops: Strings that end a text, and are not part of it.
        chat: Whether the prompt is a user's message, which goes into the chat template.
        system: The system message of a chat.
        seed: The run's seed. Use it through `stream`.
        states: Whether a stepper must keep `Stepper.states`.
        processors: Functions that each make a logits processor, which maps `(input_ids, scores)` to
            new scores. Each batch makes its own, since a processor may keep state.
        prompt_bias: A function from prompts' texts to an array of shape [prompts, vocabulary],
            which is added to their logits at each step.
        sentence_end: A number to add to the end-of-text logits wherever the text has just finished
            a sentence.
        first_candidate: The number of the first candidate, where a prompt's candidates are drawn in
            several calls. `stream` allows for it.
        template_options: Variables for the chat template, such as `enable_thinking`.
    """

    max_new_tokens: int
    count: int = 1
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    typical_p: float | None = None
    min_p: float | None = None
    epsilon: float | None = None
    eta: float | None = None
    bias: Mapping[int, float] = field(default_factory=dict)
    stop_at_eos: bool = True
    stops: tuple[str, ...] = ()
    chat: bool = False
    system: str | None = None
    seed: int = 0
    states: bool = False
    processors: tuple[Callable[[], LogitsProcessor], ...] = ()
    prompt_bias: "Callable[[Sequence[str]], NDArray[Any]] | None" = None
    sentence_end: float = 0.0
    first_candidate: int = 0
    template_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def truncates(self) -> bool:
        """Whether some tokens are ruled out, so that some texts can never be drawn."""
        masses = [mass for mass in (self.top_p, self.typical_p) if mass is not None]
        floors = (self.top_k, self.min_p, self.epsilon, self.eta)
        return self.temperature == 0 or any(floors) or any(mass < 1 for mass in masses)

    def stream(self, prompt: Prompt, candidate: int | str) -> int:
        """Return a 60-bit seed for one candidate, which is the same in any batch or process.

        Args:
            prompt: The prompt that is continued.
            candidate: The candidate's index among the prompt's, from 0. For any other random
                choice, give a name such as `"resample"`.
        """
        name = candidate + self.first_candidate if isinstance(candidate, int) else candidate
        return int(digest(self.seed, prompt.id, name)[:15], 16)

    def part(self, first: int, count: int) -> "Request":
        """Return the request for some of the candidates, which keep their random streams.

        :meta private:
        """
        return replace(self, count=count, first_candidate=self.first_candidate + first)

    def before_stop(self, text: str) -> str:
        """Return a text up to the first of the `stops` in it, or whole if it has none.

        Args:
            text: A generated text.
        """
        return text[: min((text.find(stop) for stop in self.stops if stop in text), default=None)]


@dataclass(frozen=True)
class Continuation:
    """A generated text. Only `text` is required.

    Attributes:
        text: What follows the prompt directly, with its leading space and no end-of-text token.
        token_ids: The text's ids, as the model drew them.
        logprob: The log-probability of `token_ids` under the model, with no temperature or
            truncation.
        proposal_logprob: The log-probability of drawing this text with the request that drew it. It
            includes the end-of-text token, if one was drawn.
        generated_tokens: All the tokens that were generated to get it, with those of discarded
            candidates. By default the run counts the text's own.
        details: Any plain data of the decoder's own, which `log_probability` gets back.
        log_ratio: For a trained model, its log-probability of the text less that of the run's
            model. The mean is reported as the KL divergence.
    """

    text: str
    token_ids: Sequence[int] | None = None
    logprob: float | None = None
    proposal_logprob: float | None = None
    generated_tokens: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    log_ratio: float | None = None

    def costing(self, candidates: Sequence["Continuation"]) -> "Continuation":
        """Return a copy whose `generated_tokens` counts all that was drawn in order to pick it.

        Args:
            candidates: The continuations that it was picked from, with itself among them.
        """
        return replace(self, generated_tokens=sum(c.generated_tokens or 0 for c in candidates))


@dataclass(frozen=True)
class Likelihood:
    """How likely a given text is after its prompt, as `Backend.score` reports it.

    Attributes:
        token_ids: The text's ids.
        logprob: Their log-probability under the model, with no temperature or truncation.
        ended: Whether `under` also counts an end-of-text token. It does if texts may end, and this
            one is shorter than the limit.
        under: The log-probability of drawing the text with each of the requests in the argument
            `under` of `Backend.score`.
    """

    token_ids: Sequence[int]
    logprob: float
    ended: bool
    under: Sequence[float]
