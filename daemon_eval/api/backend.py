"""The backend contract: a language model that samples, scores and steps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from daemon_eval.api.component import Component
from daemon_eval.api.model import Model
from daemon_eval.api.request import Ability as Ability
from daemon_eval.api.request import Continuation, Likelihood, LogitsProcessor, Prompt, Request
from daemon_eval.api.step import Step
from daemon_eval.api.tokenizer import Tokenizer

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor


class Stepper(ABC):
    """Rows of text that a backend extends a token at a time. `Backend.start` returns one.

    A backend implements this class, and a decoder uses it through `Search`.

    Attributes:
        logits: Each row's logits for its next token, as float32 of shape [rows, vocabulary]. They
            are valid until the next call of `step` or `select`.
        states: The last layer's hidden states of the tokens last read, of shape [rows, tokens,
            hidden]. At first those are the prompts, padded on the left with zeros. This is needed
            only if `Request.states` is set.
    """

    logits: Tensor
    states: Tensor

    @abstractmethod
    def step(self, tokens: Tensor) -> None:
        """Append one token to each row, and update `logits`.

        Args:
            tokens: The token ids, of shape [rows].
        """

    @abstractmethod
    def select(self, rows: Tensor) -> None:
        """Keep only some rows.

        Args:
            rows: Their indices, in the new order. A row that is named twice is forked.
        """


@dataclass
class Backend(Component, ABC):
    """The code that runs a language model, in this process or on a server.

    A subclass must define `sample`. If it also defines `score`, `start`, `read`, `embeddings`,
    `last_states` or `mean_states`, that name joins its `abilities`. Its further dataclass fields
    are its options.

    Attributes:
        model: The model to run, as the user named it. It need not be a Hugging Face one.
        chat_only: Whether the model is known only by its name, and can only reply to messages.
            Every request is then a chat, and another model counts lengths and scores texts.
    """

    model: Model
    chat_only: ClassVar[bool] = False

    @abstractmethod
    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        """Return a list of `request.count` continuations for each prompt.

        Seed each candidate with `request.stream(prompt, candidate)`, so that a text does not depend
        on its batch. If memory runs out, this is called again with smaller batches.

        Args:
            prompts: The prompts to continue.
            request: How to sample.
        """

    def score(
        self,
        prompts: Sequence[str],
        texts: Sequence[str | Sequence[int]],
        request: Request,
        under: Sequence[Request] = (),
    ) -> list[Likelihood]:
        """Return how likely each text is after its prompt. Entropy and perplexity need this.

        Args:
            prompts: The prompt of each text.
            texts: The continuations. If the backend has a `tokenizer`, any may be token ids.
            request: The chat settings, length limit and end-of-text rule to read them with.
            under: Requests that differ from `request` only in how they sample. `Likelihood.under`
                gives the log-probability of drawing the text with each.
        """
        raise NotImplementedError

    def start(self, prompts: Sequence[Prompt], request: Request) -> Stepper:
        """Read the prompts, and return a stepper with `request.count` rows for each, in order.

        Searches such as beam search need this.

        Args:
            prompts: The prompts. If one has `token_ids`, those are read in place of its text.
            request: The run's settings. Leave room for `request.max_new_tokens` steps.
        """
        raise NotImplementedError

    def read(self, pairs: Sequence[tuple[list[int], list[int]]]) -> Iterator[tuple[int, Step]]:
        """Read texts, and yield each one's index with its steps. `daemon` fits its tilt to these.

        A text has a row for each of its tokens, and one for what would follow it. The texts may
        come in any order, and a long one in several parts.

        Args:
            pairs: The token ids of each prompt and of its text, from `Tokenizer.encode_pair`.
        """
        raise NotImplementedError

    def embeddings(self, tokens: Tensor) -> Tensor:
        """Return the model's input embeddings, as float32 of shape [tokens, hidden] on the CPU.

        Args:
            tokens: The token ids, of shape [tokens].
        """
        raise NotImplementedError

    def last_states(self, texts: Sequence[str], max_tokens: int) -> NDArray[Any]:
        """Return the last layer's state at each text's last token, of shape [texts, hidden].

        MAUVE compares these.

        Args:
            texts: The texts to read.
            max_tokens: The length to which each is cut first.
        """
        raise NotImplementedError

    def mean_states(self, texts: Sequence[str], max_tokens: int) -> NDArray[Any]:
        """Return the mean over each text's tokens of the states three quarters of the way up.

        `mmd` and `discriminator` compare these. The shape is [texts, hidden].

        Args:
            texts: The texts to read. One that overflows the model's context is read in parts.
            max_tokens: The length to which each is cut first.
        """
        raise NotImplementedError

    @property
    def abilities(self) -> set[Ability]:
        """What this backend can do. Extend it to name the optional `Request` fields you honour."""
        optional: tuple[Ability, ...] = (
            *("score", "start", "read", "embeddings"),
            *("last_states", "mean_states"),
        )
        defined = [n for n in optional if getattr(type(self), n) is not getattr(Backend, n)]
        return {"sample", *defined}

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The model's Hugging Face tokenizer, or None if the backend does not use one.

        If it has a chat template, the backend must apply it when `Request.chat` is set.
        """
        return None

    def logits_processor(self, request: Request, attention_mask: Tensor) -> LogitsProcessor:
        """Return a request's rules as a logits processor, for prompts with this attention mask.

        :meta private:
        """
        raise self.fault("cannot give a logits processor. Leave out backend=.")

    def reasons(self, request: Request) -> bool:
        """Tell whether the chat template has the model reason before it answers this request.

        :meta private:
        """
        return self.tokenizer is not None and self.tokenizer.reasons(request)

    def check_request(self, request: Request) -> None:
        """Raise `UserError` if `sample` could not do all that a request asks.

        Args:
            request: A request that a decoder is going to make.
        """

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        """Raise `UserError` if a prompt and its continuation would not fit the model.

        Args:
            prompts: The prompts' texts.
            request: The request, which gives the length of the continuations.
        """

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        """Return how many continuations are best drawn in one call of `sample`.

        Args:
            prompts: The texts of all the prompts that will be divided into batches.
            request: The request, which gives the length and the count for each prompt.
        """
        return 64

    def notes(self) -> list[str]:
        """Return sentences to print under a run's table, such as what could not be checked."""
        return []

    def depends_on(self, context: Any) -> Mapping[str, object]:
        """Return the model's name. Override this to add its revision, precision or device.

        Args:
            context: The run's `Context`.
        """
        return {"model": self.model.name}
