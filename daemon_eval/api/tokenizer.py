"""Text to tokens and back, with the boundary between prompt and continuation kept intact."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from daemon_eval.api import chat_template, reasoning
from daemon_eval.api.request import Request

HEADROOM = 1.25  # how many more of its own tokens another model may need for the same text
_TEXTS_PER_CALL = 1000  # the tokenizer keeps some 150 bytes for each token of a call
_REACH = 16  # characters that are read at first for each token wanted


def _shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _turns(prompt: str, request: Request) -> list[dict[str, str]]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, {"role": "user", "content": prompt}]


class Tokenizer:
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self._counts: dict[str, int] = {}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Without added special tokens."""
        return [ids for batch in self._batches(texts) for ids in batch["input_ids"]]

    def count(self, texts: Sequence[str]) -> list[int]:
        """Each text's length. One that was counted or cut before is not read again."""
        new = list({text: None for text in texts if text not in self._counts})
        lengths = (len(ids) for batch in self._batches(new) for ids in batch["input_ids"])
        self._counts.update(zip(new, lengths, strict=True))
        return [self._counts[text] for text in texts]

    def spans(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Each token's range of characters. Tokens that split a character share its range."""
        batches = self._batches(texts, return_offsets_mapping=True)
        return [spans for batch in batches for spans in batch["offset_mapping"]]

    def cut(self, text: str, limit: int) -> str:
        """The longest start of `text` that has at most `limit` tokens."""
        return next(self._cuts([text], limit, _REACH * (limit + 8)))[0]

    def cut_all(self, texts: Sequence[str], limit: int) -> list[str]:
        """`cut` for many texts at once, which also counts them."""
        cuts = list(self._cuts(texts, limit, _REACH * (limit + 8)))
        self._counts.update((text, count) for text, count in cuts if count is not None)
        return [text for text, _ in cuts]

    @property
    def has_chat_template(self) -> bool:
        return bool(self.inner.chat_template)

    def apply_chat_template(
        self,
        turns: Sequence[Mapping[str, str]],
        options: Mapping[str, Any],
        add_generation_prompt: bool = True,
    ) -> str:
        """The text for a model to continue: a new reply, or else the last turn.

        Thinking is off unless `options` turn it on, and the date is fixed.
        """
        how = "add_generation_prompt" if add_generation_prompt else "continue_final_message"
        return chat_template.render(self.inner, turns, options, **{how: True})

    def render_chat(self, turns: Sequence[Mapping[str, str]]) -> str:
        """Return a finished conversation in the chat template, as a reward model reads it."""
        return chat_template.render(self.inner, turns, {})

    def opens_reasoning(self, prompt: str, request: Request) -> bool:
        """Whether the model's first token after this prompt is already part of its reasoning."""
        return reasoning.awaited_mark(self._framed(prompt, request)) is not None

    def reasons(self, request: Request) -> bool:
        """Whether the chat template, with these options, has reasoning before each answer."""
        prompt = "Hello"
        return bool(self._past_reasoning(prompt, self._framed(prompt, request), request))

    def is_like(self, other: "Tokenizer") -> bool:
        return other is self or bool(self.inner.get_vocab() == other.inner.get_vocab())

    def encode_prompt(self, prompt: str, request: Request | None = None) -> list[int]:
        """The ids that the model reads, in its chat template if the request asks for that."""
        return self._started(self.encode([self._framed(prompt, request)])[0], request)

    def encode_pair(
        self, prompt: str, text: str | Sequence[int], request: Request | None = None
    ) -> tuple[list[int], list[int]]:
        """The ids of the context and of the text. A token that spans both goes to the text.

        A string is an answer, and is read after an empty reasoning where the template has one.
        """
        if not isinstance(text, str):
            return self.encode_prompt(prompt, request), list(text)
        framed = self._framed(prompt, request)
        framed += self._past_reasoning(prompt, framed, request)
        alone, joined = self.encode([framed, framed + text])
        shared = _shared_length(alone, joined)
        return self._started(joined[:shared], request), joined[shared:]

    def decode(self, token_ids: Sequence[int], after: Sequence[int] = ()) -> str:
        """The text that the tokens add to `after`. Alone, some would lose their leading space."""
        context = list(after[-8:])
        before, whole = self.inner.batch_decode(
            [context, [*context, *token_ids]], clean_up_tokenization_spaces=False
        )
        return str(whole[_shared_length(before, whole) :])

    def _cuts(
        self, texts: Sequence[str], limit: int, reach: int
    ) -> Iterator[tuple[str, int | None]]:
        """Each start, with its length if that is sure. A long text is read only up to `reach`."""
        batches = self._batches([text[:reach] for text in texts])
        encodings = (each for batch in batches for each in batch.encodings)
        for text, tokens in zip(texts, encodings, strict=True):
            # The slice may end inside a word, so its last tokens are not to be trusted.
            if len(text) > reach and len(tokens) < 2 * (limit + 8):
                yield from self._cuts([text], limit, 4 * reach)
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

    def _framed(self, prompt: str, request: Request | None) -> str:
        if not (request and request.chat):
            return prompt
        turns = _turns(prompt, request)
        if not self.has_chat_template:  # a plain evaluator model, judging a chat
            return "".join(f"{turn['content']}\n\n" for turn in turns)
        return self.apply_chat_template(turns, request.template_options)

    def _past_reasoning(self, prompt: str, framed: str, request: Request | None) -> str:
        """What must follow the framed prompt for the next text to be read as the answer."""
        if not (request and request.chat and self.has_chat_template):
            return ""
        if closing := reasoning.awaited_mark(framed):
            return f"{closing}\n\n"
        if reasoning.FINAL_CHANNEL in self.inner.get_chat_template():
            return reasoning.FINAL_CHANNEL
        # Where the model opens its own reasoning, the template turns that off with an empty one.
        off = {**request.template_options, **chat_template.DEFAULT_OPTIONS}
        if off == {**chat_template.DEFAULT_OPTIONS, **request.template_options}:
            return ""
        return reasoning.empty_reasoning(self.apply_chat_template(_turns(prompt, request), off))

    def _started(self, ids: list[int], request: Request | None) -> list[int]:
        """With one BOS if the model wants it, and never empty. A template writes its own."""
        bos, chat = self.inner.bos_token_id, request and request.chat
        wants_bos = not (chat and self.has_chat_template) and self.inner.encode("a")[:1] == [bos]
        if wants_bos and ids[:1] != [bos]:
            return [bos, *ids]
        return ids or [self.inner.eos_token_id if bos is None else bos]
