"""The part that the built-in backends share: turning prompts into token ids that fit."""

from abc import abstractmethod
from collections.abc import Sequence

from daemon_eval import Backend, Request, Tokenizer


class TokenIdBackend(Backend):
    """A backend that gives its model token ids, made by the model's Hugging Face tokenizer."""

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.tokenizer

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        self._encode_prompts(prompts, request)

    def _encode_prompts(self, prompts: Sequence[str], request: Request) -> list[list[int]]:
        encoded = [self.tokenizer.encode_prompt(prompt, request) for prompt in prompts]
        for prompt, ids in zip(prompts, encoded, strict=True):
            self._check_fits(prompt, len(ids), request.max_new_tokens)
        return encoded

    def _encode_pairs(
        self, prompts: Sequence[str], texts: Sequence[str | Sequence[int]], request: Request
    ) -> list[tuple[list[int], list[int]]]:
        pairs = zip(prompts, texts, strict=True)
        return [self.tokenizer.encode_pair(prompt, text, request) for prompt, text in pairs]

    @abstractmethod
    def _check_fits(self, prompt: str, prompt_tokens: int, new_tokens: int) -> None:
        """Raise `UserError` if the prompt and the new tokens would overflow the context."""
