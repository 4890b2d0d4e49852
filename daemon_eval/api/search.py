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
    """Rows of text, at first one per prompt. It keeps the run's rules, and counts the cost."""

    def __init__(self, backend: Backend, prompts: Sequence[Prompt], request: Request) -> None:
        self._model, self._prompts, self._request = backend.model, prompts, request
        self._stepper = backend.start(prompts, request)
        self._cost: Counter[int] = Counter()
        self.prompt_of_row = list(range(len(prompts)))
        self.tokens: list[list[int]] = [[] for _ in prompts]

    @property
    def raw_logits(self) -> "Tensor":
        """The model's own for the next token, [rows, vocabulary]. Don't change them."""
        return self._stepper.logits

    @property
    def logits(self) -> "Tensor":
        """A copy, with the end of text ruled out where texts may not end."""
        return self._under_rules(self.raw_logits.clone())

    @property
    def logprobs(self) -> "Tensor":
        """The model's own, with the end of text ruled out likewise."""
        logprobs = self.raw_logits.log_softmax(1)
        for row in logprobs[:, 0].isnan().nonzero().flatten().tolist():
            prompt = excerpt(self._prompts[self.prompt_of_row[row]].text)
            raise UserError(f"{self._model.name} gave NaN after {prompt}. Try dtype=float32.")
        return self._under_rules(logprobs)

    @property
    def states(self) -> "Tensor":
        """As `Stepper.states`, in a search that was started with `states=True`."""
        return self._stepper.states

    def step(self, tokens: "Tensor") -> None:
        """Append one token to each row."""
        if len(self.tokens[0]) == self._request.max_new_tokens:
            raise UserError(f"A search may take {self._request.max_new_tokens} steps, and no more.")
        self.tokens = [[*row, new] for row, new in zip(self.tokens, tokens.tolist(), strict=True)]
        self._cost.update(self.prompt_of_row)
        self._stepper.step(tokens.to(self._stepper.logits.device))

    def select(self, rows: "Tensor") -> None:
        """Keep these rows, in this order. Naming a row twice forks it."""
        kept = rows.tolist()
        self.tokens = [self.tokens[row] for row in kept]
        self.prompt_of_row = [self.prompt_of_row[row] for row in kept]
        self._stepper.select(rows.to(self._stepper.logits.device))

    def continuations(self) -> list[Continuation]:
        """Each row's text."""
        return list(map(self.continuation, self.prompt_of_row, self.tokens))

    def continuation(self, prompt: int, tokens: Sequence[int]) -> Continuation:
        """Up to the first end-of-text token, and charged with all its prompt's steps so far."""
        tokenizer, request = self._model.tokenizer, self._request
        ids = tokens[: next((i for i, t in enumerate(tokens) if t in self._model.eos_ids), None)]
        text = self._prompts[prompt].text
        before = tokenizer.encode_prompt(text, request)
        cost = max(self._cost[prompt], len(tokens))
        whole = Continuation(tokenizer.decode(ids, after=before), ids, generated_tokens=cost)
        # Only here is it sure that the text is all that the model wrote after this prompt.
        opened = request.stop_at_eos and tokenizer.opens_reasoning(text, request)
        return answer_in(whole, opened) if opened else whole

    def _under_rules(self, scores: "Tensor") -> "Tensor":
        if not self._request.stop_at_eos:
            scores[:, self._model.eos_ids] = -float("inf")
        return scores
