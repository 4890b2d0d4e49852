"""The backend contract: a language model that samples, scores and steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from daemon_eval.component import Component
from daemon_eval.digest import digest
from daemon_eval.models import Model
from daemon_eval.tokenizer import Tokenizer

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

    from daemon_eval.context import Context

Ability = Literal[
    "sample",
    "score",
    "start",
    "states",
    "last_states",
    "processors",
    "bias",
    "prompt_bias",
    "sentence_end",
]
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
    template_options: Mapping[str, Any] = field(default_factory=dict)  # the template's variables

    @property
    def truncates(self) -> bool:
        """Whether some texts can never be drawn."""
        masses = [mass for mass in (self.top_p, self.typical_p) if mass is not None]
        floors = (self.top_k, self.min_p, self.epsilon, self.eta)
        return self.temperature == 0 or any(floors) or any(mass < 1 for mass in masses)

    def stream(self, prompt: Prompt, candidate: int | str) -> int:
        """A 60-bit seed for one candidate, whatever batch it is drawn in."""
        return int(digest(self.seed, prompt.id, candidate)[:15], 16)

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


class Stepper(ABC):
    """Rows of text, each extended a token at a time."""

    logits: "Tensor"  # [rows, vocabulary], float32, valid until the next call
    # With the ability "states", if the request asks: the last layer's, [rows, tokens, hidden], of
    # the tokens last read. Those are at first the prompts, padded on the left with zeros.
    states: "Tensor"

    @abstractmethod
    def step(self, tokens: "Tensor") -> None:
        """Append one token to each row."""

    @abstractmethod
    def select(self, rows: "Tensor") -> None:
        """Keep these rows, in this order. Naming a row twice forks it."""


@dataclass
class Backend(Component, ABC):
    """Only `sample` is required. Whatever else a subclass defines is among its abilities."""

    model: Model

    @abstractmethod
    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        """`request.count` continuations of each prompt."""

    def score(
        self,
        prompts: Sequence[str],
        texts: Sequence[str | Sequence[int]],
        request: Request,
        under: Sequence[Request] = (),
    ) -> list[Likelihood]:
        """How likely each text is after its prompt. `under` keep the rules of `request`.

        A backend that has a `tokenizer` may be given a text as its token ids.
        """
        raise NotImplementedError

    def start(self, prompts: Sequence[Prompt], request: Request) -> Stepper:
        """`request.count` rows for each prompt, with room for `request.max_new_tokens` steps."""
        raise NotImplementedError

    def last_states(self, texts: Sequence[str], max_tokens: int) -> "NDArray[Any]":
        """The final layer's state at the last token of each text."""
        raise NotImplementedError

    @property
    def abilities(self) -> set[Ability]:
        optional: tuple[Ability, ...] = ("score", "start", "last_states")
        defined = [n for n in optional if getattr(type(self), n) is not getattr(Backend, n)]
        return {"sample", *defined}

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The model's own, if it is a Hugging Face one. With a chat template, chat is honoured."""
        return None

    def check_request(self, request: Request) -> None:
        """Raise `UserError` if `sample` could not do all that the request asks."""

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        """Raise `UserError` if a prompt and its continuation would not fit the model."""

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        """How many continuations of such prompts are best drawn at once."""
        return 64

    def depends_on(self, context: "Context") -> Mapping[str, object]:
        return {"model": self.model.name}
