"""A prompt with its human continuation."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from daemon_eval.api.request import Prompt
from daemon_eval.api.text import Text
from daemon_eval.util.digest import digest


@dataclass(frozen=True)
class Example:
    prompt: str
    reference: str  # follows the prompt directly, with its leading space
    document: str  # examples that share this are correlated, and stay on one side of the split
    columns: Mapping[str, Any] = field(default_factory=dict)  # the row's others, as plain data
    repeat: int = 0  # tells apart examples with the same prompt
    source: str = field(default="", compare=False)  # a hash of the row that it was cut from

    def as_prompt(self) -> Prompt:
        """All that a decoder may see. Nothing in it depends on the reference."""
        return Prompt(digest(self.prompt, self.repeat), self.prompt, self.columns)

    def as_text(self) -> Text:
        return Text(self.prompt, self.reference, self.reference, self.columns)


def documents_of(examples: Iterable[Example]) -> list[str]:
    """The hashes by which what has learnt from these keeps them out of an evaluation."""
    return sorted({name for e in examples for name in (e.document, e.source) if name})


def numbered(examples: Iterable[Example]) -> list[Example]:
    """With `repeat` set, so that equal prompts get draws of their own."""
    seen: Counter[str] = Counter()
    found = []
    for example in examples:
        found.append(replace(example, repeat=seen[example.prompt]))
        seen[example.prompt] += 1
    return found
