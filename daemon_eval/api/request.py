"""What goes to a backend and what comes back, as plain data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from daemon_eval.util.digest import digest

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

# As in transformers: (token ids so far, logits) to logits.
LogitsProcessor = Callable[["Tensor", "Tensor"], "Tensor"]


@dataclass(frozen=True)
class Prompt:
    id: str  # names the prompt's random streams
    text: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    token_ids: Sequence[int] | None = None  # for `Backend.start` to read in place of the text


@dataclass(frozen=True)
class Request:
    """How to sample. The order is bias, processors, temperature, truncation."""

    max_new_tokens: int
    count: int = 1
    temperature: float = 1.0  # 0 takes the likeliest token
    top_k: int | None = None
    top_p: float | None = None
    typical_p: float | None = None
    min_p: float | None = None
    epsilon: float | None = None
    eta: float | None = None
    bias: Mapping[int, float] = field(default_factory=dict)  # added to these tokens' logits
    stop_at_eos: bool = True  # if not, end-of-text tokens are never drawn
    stops: tuple[str, ...] = ()
    chat: bool = False
    system: str | None = None
    seed: int = 0
    states: bool = False  # whether a stepper keeps them
    # Each is called once per batch to make a processor, since a processor may keep state.
    processors: tuple[Callable[[], LogitsProcessor], ...] = ()
    # With the ability of that name: from prompts to what is added to their logits at each step.
    prompt_bias: "Callable[[Sequence[str]], NDArray[Any]] | None" = None
    # Likewise: added to the end-of-text logits wherever the text has just finished a sentence.
    sentence_end: float = 0.0
    first_candidate: int = 0  # where a prompt's candidates are drawn in several parts
    template_options: Mapping[str, Any] = field(default_factory=dict)  # the template's variables

    @property
    def truncates(self) -> bool:
        """Whether some texts can never be drawn."""
        masses = [mass for mass in (self.top_p, self.typical_p) if mass is not None]
        floors = (self.top_k, self.min_p, self.epsilon, self.eta)
        return self.temperature == 0 or any(floors) or any(mass < 1 for mass in masses)

    def stream(self, prompt: Prompt, candidate: int | str) -> int:
        """A 60-bit seed for one candidate, whatever batch it is drawn in."""
        name = candidate + self.first_candidate if isinstance(candidate, int) else candidate
        return int(digest(self.seed, prompt.id, name)[:15], 16)

    def part(self, first: int, count: int) -> "Request":
        """Return the request for some of the candidates, which keep their random streams."""
        return replace(self, count=count, first_candidate=self.first_candidate + first)

    def before_stop(self, text: str) -> str:
        return text[: min((text.find(stop) for stop in self.stops if stop in text), default=None)]


@dataclass(frozen=True)
class Continuation:
    """Text that follows a prompt directly, with its leading space and no end-of-text token."""

    text: str
    token_ids: Sequence[int] | None = None
    logprob: float | None = None  # of `token_ids` under the model, untempered and untruncated
    proposal_logprob: float | None = None  # of drawing this, the end-of-text token included
    generated_tokens: int | None = None  # all that it took, discarded candidates included
    details: Mapping[str, Any] = field(default_factory=dict)  # the decoder's own, as plain data
    log_ratio: float | None = None  # of a trained model's probability of it to the run's model's

    def costing(self, candidates: Sequence["Continuation"]) -> "Continuation":
        """This continuation, charged for all the candidates that it was picked from."""
        return replace(self, generated_tokens=sum(c.generated_tokens or 0 for c in candidates))


@dataclass(frozen=True)
class Likelihood:
    token_ids: Sequence[int]
    logprob: float  # as in `Continuation`
    ended: bool  # whether an end-of-text token counts in `under`
    under: Sequence[float]  # the log-probability of drawing the text with each of those requests
