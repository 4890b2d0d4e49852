"""The backend contract: a language model that samples, scores and steps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from daemon_eval.api.component import Component
from daemon_eval.api.model import Model
from daemon_eval.api.request import Continuation, Likelihood, Prompt, Request
from daemon_eval.api.tokenizer import Tokenizer

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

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

    def reasons(self, request: Request) -> bool:
        """Tell whether the chat template has the model reason before it answers this request."""
        return self.tokenizer is not None and self.tokenizer.reasons(request)

    def check_request(self, request: Request) -> None:
        """Raise `UserError` if `sample` could not do all that the request asks."""

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        """Raise `UserError` if a prompt and its continuation would not fit the model."""

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        """How many continuations of such prompts are best drawn at once."""
        return 64

    def depends_on(self, context: Any) -> Mapping[str, object]:
        return {"model": self.model.name}
