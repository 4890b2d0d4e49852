"""Stepping a backend, for decoders that search."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from daemon_eval.backend import Backend, Continuation, Prompt, Request
from daemon_eval.errors import UserError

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
    def logits(self) -> "Tensor":
        """[rows, vocabulary], for the next token. Where texts may not end, that is ruled out."""
        logits = self._stepper.logits.clone()
        if not self._request.stop_at_eos:
            logits[:, self._model.eos_ids] = -float("inf")
        return logits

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
        """Each row's text, up to its first end-of-text token, charged with its prompt's steps."""
        tokenizer, request, found = self._model.tokenizer, self._request, []
        for prompt, row in zip(self.prompt_of_row, self.tokens, strict=True):
            ids = row[: next((i for i, t in enumerate(row) if t in self._model.eos_ids), None)]
            before = tokenizer.encode_prompt(
                self._prompts[prompt].text, request.chat, request.system
            )
            text = tokenizer.decode(ids, after=before)
            found.append(Continuation(text, ids, generated_tokens=self._cost[prompt]))
        return found
