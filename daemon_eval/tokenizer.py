"""Text to tokens and back, with the boundary between prompt and continuation kept intact."""

from collections.abc import Sequence
from typing import Any

from daemon_eval.errors import UserError

HEADROOM = 1.25  # how many more of its own tokens another model may need for the same text


def _shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


class Tokenizer:
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Without added special tokens."""
        return list(self._call(texts)["input_ids"]) if texts else []

    def spans(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Each token's range of characters. Tokens that split a character share its range."""
        if not texts:
            return []
        return list(self._call(texts, return_offsets_mapping=True)["offset_mapping"])

    def cut(self, text: str, limit: int) -> str:
        """The longest start of `text` that has at most `limit` tokens."""
        (spans,) = self.spans([text])
        return text if len(spans) <= limit else text[: min(spans[limit - 1][1], spans[limit][0])]

    @property
    def has_chat_template(self) -> bool:
        return bool(self.inner.chat_template)

    def is_like(self, other: "Tokenizer") -> bool:
        return other is self or bool(self.inner.get_vocab() == other.inner.get_vocab())

    def encode_prompt(self, prompt: str, chat: bool, system: str | None) -> list[int]:
        return self._started(self.encode([self._framed(prompt, chat, system)])[0], chat)

    def encode_pair(
        self, prompt: str, text: str | Sequence[int], chat: bool, system: str | None
    ) -> tuple[list[int], list[int]]:
        """The ids of the context and of the text. A token that spans both goes to the text."""
        if not isinstance(text, str):
            return self.encode_prompt(prompt, chat, system), list(text)
        framed = self._framed(prompt, chat, system)
        alone, joined = self.encode([framed, framed + text])
        shared = _shared_length(alone, joined)
        return self._started(joined[:shared], chat), joined[shared:]

    def decode(self, token_ids: Sequence[int], after: Sequence[int] = ()) -> str:
        """The text that the tokens add to `after`. Alone, some would lose their leading space."""
        context = list(after[-8:])
        before, whole = self.inner.batch_decode(
            [context, [*context, *token_ids]], clean_up_tokenization_spaces=False
        )
        return str(whole[_shared_length(before, whole) :])

    def _call(self, texts: Sequence[str], **options: bool) -> Any:
        return self.inner(list(texts), add_special_tokens=False, verbose=False, **options)

    def _framed(self, prompt: str, chat: bool, system: str | None) -> str:
        if not chat:
            return prompt
        turns = [{"role": "system", "content": system}] if system else []
        turns.append({"role": "user", "content": prompt})
        if not self.has_chat_template:  # a plain evaluator model, judging a chat
            return "".join(f"{turn['content']}\n\n" for turn in turns)
        from jinja2 import TemplateError

        try:
            return str(
                self.inner.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
            )
        except TemplateError as error:
            raise UserError(f"The model's chat template refuses this prompt: {error}") from error

    def _started(self, ids: list[int], chat: bool) -> list[int]:
        """With one BOS if the model wants it, and never empty. A template writes its own."""
        bos = self.inner.bos_token_id
        wants_bos = not (chat and self.has_chat_template) and self.inner.encode("a")[:1] == [bos]
        if wants_bos and ids[:1] != [bos]:
            return [bos, *ids]
        return ids or [self.inner.eos_token_id if bos is None else bos]
