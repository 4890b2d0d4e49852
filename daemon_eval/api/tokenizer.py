"""Text to tokens and back, with the boundary between prompt and continuation kept intact."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from daemon_eval.api import chat_template, reasoning
from daemon_eval.api.conversation import messages_of
from daemon_eval.api.request import Request

HEADROOM = 1.25  # Another model may need this many times as many tokens for the same text.
_TEXTS_PER_CALL = 1000  # The tokenizer keeps some 150 bytes for each token of a call.
_CHARACTERS_PER_TOKEN = 16  # To cut a text, this many are read at first for each token wanted.


def _common_prefix_length(one: Sequence[object], other: Sequence[object]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


class Tokenizer:
    """A Hugging Face tokenizer, with the run's rules for prompts, chats and lengths.

    Get one from `Context.tokenizer` or `Model.tokenizer`.

    Attributes:
        inner: The transformers tokenizer that it wraps.
    """

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self._counts: dict[str, int] = {}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, with no special tokens added.

        Args:
            texts: The texts to encode.
        """
        return [ids for batch in self._batches(texts) for ids in batch["input_ids"]]

    def count(self, texts: Sequence[str]) -> list[int]:
        """Return each text's length in tokens. A text that was counted before is not read again.

        Args:
            texts: The texts to count.
        """
        new = list({text: None for text in texts if text not in self._counts})
        lengths = (len(ids) for batch in self._batches(new) for ids in batch["input_ids"])
        self._counts.update(zip(new, lengths, strict=True))
        return [self._counts[text] for text in texts]

    def spans(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Return each token's start and end in its text. Tokens that split a character share it.

        Args:
            texts: The texts to encode.
        """
        batches = self._batches(texts, return_offsets_mapping=True)
        return [spans for batch in batches for spans in batch["offset_mapping"]]

    def cut(self, text: str, limit: int) -> str:
        """Return the longest start of a text that is within a limit. No character is split.

        Args:
            text: The text to cut. Only as much of it is read as is needed.
            limit: The greatest number of tokens to keep.
        """
        return next(self._cuts([text], limit, _CHARACTERS_PER_TOKEN * (limit + 8)))[0]

    def cut_all(self, texts: Sequence[str], limit: int) -> list[str]:
        """Cut many texts as `cut` does, and remember their new lengths for `count`.

        Args:
            texts: The texts to cut.
            limit: The greatest number of tokens to keep of each.
        """
        cuts = list(self._cuts(texts, limit, _CHARACTERS_PER_TOKEN * (limit + 8)))
        self._counts.update((text, count) for text, count in cuts if count is not None)
        return [text for text, _ in cuts]

    @property
    def has_chat_template(self) -> bool:
        """Whether the model has a chat template."""
        return bool(self.inner.chat_template)

    def apply_chat_template(
        self,
        turns: Sequence[Mapping[str, str]],
        options: Mapping[str, Any],
        add_generation_prompt: bool = True,
    ) -> str:
        """Return a conversation as text for the model to continue. The template's date is fixed.

        Args:
            turns: The messages, each with a `role` and a `content`.
            options: The template's variables. Thinking is off unless these turn it on.
            add_generation_prompt: Whether the model starts a new reply. If not, it continues the
                last turn.
        """
        flag = "add_generation_prompt" if add_generation_prompt else "continue_final_message"
        return chat_template.render(self.inner, turns, options, **{flag: True})

    def render_chat(self, turns: Sequence[Mapping[str, str]]) -> str:
        """Return a finished conversation in the chat template, as a reward model reads it.

        Args:
            turns: The messages, each with a `role` and a `content`.
        """
        return chat_template.render(self.inner, turns, {})

    def opens_reasoning(self, prompt: str, request: Request) -> bool:
        """Tell whether the model's first token after a prompt is already part of its reasoning.

        Args:
            prompt: The prompt, before any chat template is applied.
            request: The chat settings.
        """
        return reasoning.awaited_mark(self._templated(prompt, request)) is not None

    def reasons(self, request: Request) -> bool:
        """Tell whether the chat template, with these options, has reasoning before each answer.

        :meta private:
        """
        prompt = "Hello"
        return bool(self._answer_prefix(prompt, self._templated(prompt, request), request))

    def is_like(self, other: Tokenizer) -> bool:
        """Tell whether two tokenizers have the same vocabulary, and so can share token ids.

        Args:
            other: The other tokenizer.
        """
        return other is self or bool(self.inner.get_vocab() == other.inner.get_vocab())

    def encode_prompt(self, prompt: str, request: Request | None = None) -> list[int]:
        """Return the ids that the model reads for a prompt, with a BOS token if it wants one.

        Args:
            prompt: The prompt. Even an empty one gets a token.
            request: If it asks for a chat, the prompt goes into the chat template.
        """
        return self._with_bos(self.encode([self._templated(prompt, request)])[0], request)

    def encode_pair(
        self, prompt: str, text: str | Sequence[int], request: Request | None = None
    ) -> tuple[list[int], list[int]]:
        """Return the ids of a prompt and of its continuation, as the model reads them together.

        A token that spans both goes to the continuation.

        Args:
            prompt: The prompt.
            text: The continuation, or its ids. A string is taken as an answer, and is read after an
                empty reasoning where the template has one.
            request: If it asks for a chat, the prompt goes into the chat template.
        """
        if not isinstance(text, str):
            return self.encode_prompt(prompt, request), list(text)
        templated = self._templated(prompt, request)
        templated += self._answer_prefix(prompt, templated, request)
        alone, joined = self.encode([templated, templated + text])
        shared = _common_prefix_length(alone, joined)
        return self._with_bos(joined[:shared], request), joined[shared:]

    def decode(self, token_ids: Sequence[int], after: Sequence[int] = ()) -> str:
        """Return the text that some tokens add to those before them.

        Args:
            token_ids: The tokens to decode.
            after: The tokens before them. Without these, some tokenizers drop a leading space.
        """
        context = list(after[-8:])
        before, whole = self.inner.batch_decode(
            [context, [*context, *token_ids]], clean_up_tokenization_spaces=False
        )
        return str(whole[_common_prefix_length(before, whole) :])

    def _cuts(
        self, texts: Sequence[str], limit: int, window: int
    ) -> Iterator[tuple[str, int | None]]:
        """Yield each cut text, with its length if that is sure. At first, read only `window`."""
        batches = self._batches([text[:window] for text in texts])
        encodings = (each for batch in batches for each in batch.encodings)
        for text, tokens in zip(texts, encodings, strict=True):
            # The slice may end inside a word, so its last tokens are not to be trusted.
            if len(text) > window and len(tokens) < 2 * (limit + 8):
                yield from self._cuts([text], limit, 4 * window)
            elif len(tokens) <= limit:
                yield text, len(tokens)
            else:
                (_, end), (following, _) = map(tokens.token_to_chars, (limit - 1, limit))
                start = text[: min(end, following)]
                # Whitespace is tokenised by what follows it, and a character may take many tokens.
                yield start, None if following < end or start[-1:].isspace() else limit

    def _batches(self, texts: Sequence[str], **options: bool) -> Iterator[Any]:
        options |= {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        for first in range(0, len(texts), _TEXTS_PER_CALL):
            yield self.inner(list(texts[first : first + _TEXTS_PER_CALL]), **options)

    def _templated(self, prompt: str, request: Request | None) -> str:
        if not (request and request.chat):
            return prompt
        turns = messages_of(prompt, request)
        if not self.has_chat_template:  # A plain evaluator model may have to score a chat.
            return "".join(f"{turn['content']}\n\n" for turn in turns)
        return self.apply_chat_template(turns, request.template_options)

    def _answer_prefix(self, prompt: str, templated: str, request: Request | None) -> str:
        """Return what must follow the templated prompt for the next text to count as the answer."""
        if not (request and request.chat and self.has_chat_template):
            return ""
        if closing := reasoning.awaited_mark(templated):
            return f"{closing}\n\n"
        if reasoning.FINAL_CHANNEL in self.inner.get_chat_template():
            return reasoning.FINAL_CHANNEL
        # Where the model opens its own reasoning, the template turns that off with an empty one.
        off = {**request.template_options, **chat_template.DEFAULT_OPTIONS}
        if off == {**chat_template.DEFAULT_OPTIONS, **request.template_options}:
            return ""
        turns = messages_of(prompt, request)
        return reasoning.empty_reasoning(self.apply_chat_template(turns, off))

    def _with_bos(self, ids: list[int], request: Request | None) -> list[int]:
        """Add one BOS if the model wants it and no template wrote it. The result is never empty."""
        bos, chat = self.inner.bos_token_id, request and request.chat
        wants_bos = not (chat and self.has_chat_template) and self.inner.encode("a")[:1] == [bos]
        if wants_bos and ids[:1] != [bos]:
            return [bos, *ids]
        return ids or [self.inner.eos_token_id if bos is None else bos]
