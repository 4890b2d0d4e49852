"""A prompt with its human continuation."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from daemon_eval.api.conversation import Conversation
from daemon_eval.api.request import Prompt
from daemon_eval.api.text import Text
from daemon_eval.util.digest import digest


@dataclass(frozen=True)
class Example:
    """A prompt with its human continuation, as a run fits on it or scores against it.

    Attributes:
        prompt: The text that the model is given. It is a `Conversation` if it has several turns.
        reference: The human text that follows the prompt directly, with its leading space.
        document: A name for its source. Examples that share it are correlated, and stay on one side
            of the split.
        columns: The other fields of the corpus's row, as plain data.
        repeat: A number that tells apart examples with the same prompt.
        source: A hash of the row that it was cut from.
    """

    prompt: str
    reference: str
    document: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    repeat: int = 0
    source: str = field(default="", compare=False)

    def as_prompt(self) -> Prompt:
        """Return all that a decoder may see. Nothing in it depends on the reference."""
        asked = self.prompt.messages if isinstance(self.prompt, Conversation) else self.prompt
        return Prompt(digest(asked, self.repeat), self.prompt, self.columns)

    def as_text(self) -> Text:
        """Return the reference as a text that a metric can score."""
        return Text(self.prompt, self.reference, self.reference, self.columns)


def documents_of(examples: Iterable[Example]) -> list[str]:
    """Return the hashes that a fit records, to keep these examples out of later evaluations."""
    return sorted({name for e in examples for name in (e.document, e.source) if name})


def numbered(examples: Iterable[Example]) -> list[Example]:
    """Set each example's `repeat`, so that equal prompts get different random draws."""
    seen: Counter[str] = Counter()
    found = []
    for example in examples:
        found.append(replace(example, repeat=seen[example.prompt]))
        seen[example.prompt] += 1
    return found
