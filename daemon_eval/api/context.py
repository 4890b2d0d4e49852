"""What a plugin may ask of the run that it is part of."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from daemon_eval.api.backend import Backend
from daemon_eval.api.goal import Constraints
from daemon_eval.api.model import Model
from daemon_eval.api.request import Continuation, Prompt, Request
from daemon_eval.api.search import Search
from daemon_eval.api.text import Text
from daemon_eval.api.tokenizer import Tokenizer


class Context(Protocol):
    """The run, as a plugin sees it. The built-in plugins use nothing else of it."""

    @property
    def request(self) -> Request:
        """The request for plain sampling, with the run's length, end-of-text rule and seed."""

    @property
    def constraints(self) -> Constraints:
        """The metrics that the user wants fitted, with their goals."""

    @property
    def folder(self) -> Path | None:
        """The folder in which the run stores its work, if it has one."""

    @property
    def model(self) -> Model:
        """The generating model's name and files."""

    @property
    def backend(self) -> Backend:
        """The backend that runs the generating model."""

    @property
    def pinned_tokenizer(self) -> str | None:
        """The value of `--tokenizer`. If it is set, a text's own token ids must not be used."""

    @property
    def tokenizer_model(self) -> Model:
        """The model whose tokenizer counts the run's lengths. Asking for it loads nothing."""

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer that counts the run's lengths."""

    @property
    def limit(self) -> int:
        """The greatest length of a text that is scored, in that tokenizer's tokens."""

    def with_model(self, name: str | None = None, backend: str | None = None) -> Context:
        """Return this context with another model or backend. The two share what they load.

        Args:
            name: A Hugging Face id or folder. By default it is this context's model.
            backend: A backend's SPEC. By default it is this context's.
        """

    def language_model(self, name: str) -> Backend:
        """Return a local backend for another causal model, with the run's options if it is local.

        Args:
            name: A Hugging Face id or folder.
        """

    def metric(self, spec: str) -> Any:
        """Return the `Metric` that a SPEC names. It is built once per run.

        Args:
            spec: A SPEC such as `seq-rep-4:unit=token`.
        """

    def decoder(self, spec: str) -> Any:
        """Return the `Decoder` that a SPEC names. It is built once per run.

        Args:
            spec: A SPEC such as `nucleus:p=0.9`.
        """

    def feature(self, spec: str) -> Any:
        """Return the `TokenFeature` that a SPEC names. It is built once per run.

        Args:
            spec: A SPEC such as `topic`.
        """

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        """Draw candidates from the backend, within the run's limits and without any reasoning.

        Args:
            prompts: The prompts to continue.
            request: How to sample, and how many candidates to draw for each prompt.
        """

    def search(self, prompts: Sequence[Prompt], states: bool = False) -> Search:
        """Read the prompts, so that they can be extended a token at a time.

        Args:
            prompts: The prompts, each of which starts as one row.
            states: Whether the search also keeps the last layer's states.
        """

    def shared[Loaded](self, key: Hashable, load: Callable[[], Loaded]) -> Loaded:
        """Load something once per run, on first use. The time counts against no decoder.

        Args:
            key: Any name for the thing. Calls with an equal key get the same object.
            load: A function that makes the thing.
        """

    def progress(self, title: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
        """Show a progress bar if the user wants them, and give the function that advances it.

        Args:
            title: The bar's text.
            total: The amount of work.
        """

    def stored(self, stage: str, inputs: object, compute: Callable[[], object]) -> Any:
        """Compute plain data once, and keep it in the run's folder for later runs.

        Args:
            stage: A short name for this kind of work.
            inputs: Plain data that holds all that the result depends on.
            compute: A function that returns the result.
        """

    def stored_samples(
        self, title: str, prompts: Sequence[Prompt], sampler: Any, count: int
    ) -> list[list[Continuation]]:
        """Draw candidates in batches that a stopped run resumes, and that workers can share.

        Args:
            title: The text of the progress bar.
            prompts: The prompts to continue.
            sampler: The `Sampler` to draw from.
            count: The number of candidates for each prompt.
        """

    def stored_scores(self, title: str, texts: Sequence[Text], metric: Any) -> list[float | None]:
        """Score texts in batches that a stopped run resumes, and that workers can share.

        Args:
            title: The text of the progress bar.
            texts: The texts to score.
            metric: The `TextMetric` to score them with.
        """
