"""Stepping a backend, for decoders that search."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from daemon_eval.api.backend import Backend
from daemon_eval.api.reasoning import answer_in
from daemon_eval.api.request import Continuation, Prompt, Request
from daemon_eval.util.errors import UserError, excerpt

if TYPE_CHECKING:
    from torch import Tensor


class Search:
    """Rows of text that a decoder extends a token at a time. `Context.search` starts one.

    It starts with one row for each prompt. It keeps to the run's length and end-of-text rule, and
    counts the generated tokens.

    Attributes:
        prompt_of_row: For each row, the index of the prompt that it continues.
        tokens: For each row, the token ids that have been appended so far.
    """

    def __init__(self, backend: Backend, prompts: Sequence[Prompt], request: Request) -> None:
        self._model, self._prompts, self._request = backend.model, prompts, request
        self._stepper = backend.start(prompts, request)
        self._cost: Counter[int] = Counter()
        self.prompt_of_row = list(range(len(prompts)))
        self.tokens: list[list[int]] = [[] for _ in prompts]

    @property
    def raw_logits(self) -> Tensor:
        """The model's logits for the next token, of shape [rows, vocabulary]. Don't change them."""
        return self._stepper.logits

    @property
    def logits(self) -> Tensor:
        """A copy of `raw_logits`, with −inf for the end-of-text tokens if texts may not end."""
        return self._mask_eos(self.raw_logits.clone())

    @property
    def logprobs(self) -> Tensor:
        """The model's log-probabilities, with the same tokens ruled out and no renormalising."""
        logprobs = self.raw_logits.log_softmax(1)
        for row in logprobs[:, 0].isnan().nonzero().flatten().tolist():
            prompt = excerpt(self._prompts[self.prompt_of_row[row]].text)
            raise UserError(f"{self._model.name} gave NaN after {prompt}. Try dtype=float32.")
        return self._mask_eos(logprobs)

    @property
    def states(self) -> Tensor:
        """The hidden states, as in `Stepper.states`, if the search began with `states=True`."""
        return self._stepper.states

    def step(self, tokens: Tensor) -> None:
        """Append one token to each row. A search may take `Request.max_new_tokens` steps.

        Args:
            tokens: The token ids, of shape [rows].
        """
        if len(self.tokens[0]) == self._request.max_new_tokens:
            raise UserError(f"A search may take {self._request.max_new_tokens} steps, and no more.")
        self.tokens = [[*row, new] for row, new in zip(self.tokens, tokens.tolist(), strict=True)]
        self._cost.update(self.prompt_of_row)
        self._stepper.step(tokens.to(self._stepper.logits.device))

    def select(self, rows: Tensor) -> None:
        """Keep only some rows.

        Args:
            rows: Their indices, in the new order. A row that is named twice is forked.
        """
        kept = rows.tolist()
        self.tokens = [self.tokens[row] for row in kept]
        self.prompt_of_row = [self.prompt_of_row[row] for row in kept]
        self._stepper.select(rows.to(self._stepper.logits.device))

    def continuations(self) -> list[Continuation]:
        """Return each row's text. With one row for each prompt, `generate` can return this."""
        return list(map(self.continuation, self.prompt_of_row, self.tokens, strict=True))

    def continuation(self, prompt: int, tokens: Sequence[int]) -> Continuation:
        """Return the text of some tokens, charged with all the steps taken for their prompt.

        Args:
            prompt: The index of the prompt that they continue.
            tokens: Their ids. The text stops before the first end-of-text token.
        """
        tokenizer, request = self._model.tokenizer, self._request
        ids = tokens[: next((i for i, t in enumerate(tokens) if t in self._model.eos_ids), None)]
        text = self._prompts[prompt].text
        before = tokenizer.encode_prompt(text, request)
        cost = max(self._cost[prompt], len(tokens))
        whole = Continuation(tokenizer.decode(ids, after=before), ids, generated_tokens=cost)
        # Only here is it sure that the text is all that the model wrote after this prompt.
        opened = request.stop_at_eos and tokenizer.opens_reasoning(text, request)
        return answer_in(whole, opened) if opened else whole

    def _mask_eos(self, scores: Tensor) -> Tensor:
        if not self._request.stop_at_eos:
            scores[:, self._model.eos_ids] = -float("inf")
        return scores
