"""One system's generated texts, with their prompts and references."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from daemon_eval.api.conversation import messages_of
from daemon_eval.api.example import Example
from daemon_eval.api.reasoning import answer_of
from daemon_eval.corpus.outputs.cleaning import answers_in
from daemon_eval.corpus.outputs.padding import without_padding
from daemon_eval.util.errors import UserError, excerpt


@dataclass(frozen=True)
class Outputs:
    """One system's texts.

    Attributes:
        examples: The prompt and the reference of each text.
        texts: The texts. One is None if the system gave none, as after a failed request.
        has_references: Whether any example has a reference.
        settings: The settings with which the file asks to be scored.
        notes: Sentences for the user about how the texts were read.
        is_chat: Whether the prompts were messages or instructions, which the texts reply to.
    """

    examples: Sequence[Example]
    texts: Sequence[str | None]
    has_references: bool = True
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    is_chat: bool = False

    def cleaned(self, name: str, echo: bool | None) -> Outputs:
        """Leave only the answer in each text and reference, and note it under the system's name."""
        # A copy of a conversation ends with its last turn, in whatever template.
        prompts = [messages_of(example.prompt)[-1]["content"] for example in self.examples]
        answers, notes = answers_in([text or "" for text in self.texts], prompts, echo, name)
        if failed := self.texts.count(None):
            notes.append(f"{failed} rows have no text, as after a failed request.")
        examples = [
            replace(e, reference=answer_of(without_padding(e.reference)) or e.reference)
            for e in self.examples
        ]
        texts = [old if old is None else new for old, new in zip(self.texts, answers, strict=True)]
        notes = [*self.notes, *(f"{name}: {note}" for note in notes)]
        return replace(self, examples=examples, texts=texts, notes=notes)

    def only(self, indices: Sequence[int]) -> Outputs:
        """Keep the texts at these indices, in that order."""
        examples, texts = [self.examples[i] for i in indices], [self.texts[i] for i in indices]
        return replace(self, examples=examples, texts=texts)

    def in_order_of(self, first: Outputs, name: str) -> Outputs:
        """Order the texts as those of `first`, which must have the same prompts and references."""
        if self is first:
            return self
        own, wanted = self._indices(), first._indices()
        if unmatched := own.keys() ^ wanted.keys():
            raise UserError(
                f"{name} and the first system differ in their prompts, such as "
                f"{excerpt(min(unmatched)[0])}. Score them one at a time."
            )
        ordered = self.only([own[key] for key in wanted])
        for mine, theirs in zip(ordered.examples, first.examples, strict=True):
            if self.has_references and mine.reference != theirs.reference:
                raise UserError(
                    f"{name} and the first system differ in the reference for "
                    f"{excerpt(mine.prompt)}. Score them one at a time."
                )
        return ordered

    def _indices(self) -> dict[tuple[str, int], int]:
        """Map each prompt's key, with the number of its repeat, to the example's index."""
        indices, seen = {}, Counter[str]()
        for index, example in enumerate(self.examples):
            key = prompt_key(example.prompt, example.reference, example.columns)
            indices[key, seen[key]] = index
            seen[key] += 1
        return indices


def prompt_key(prompt: str, reference: str, columns: Mapping[str, Any]) -> str:
    """Return the prompt or, if there is none, a batch API's `custom_id` or else the reference."""
    return prompt or str(columns.get("custom_id", reference))
