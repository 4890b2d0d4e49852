"""Texts that were made elsewhere are aligned, spaced and cut, so that they compare fairly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from daemon_eval.api.example import Example
from daemon_eval.api.text import Text
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.corpus.normalize import add_missing_spaces
from daemon_eval.corpus.outputs.cleaning import with_leading_spaces
from daemon_eval.corpus.outputs.system import Outputs
from daemon_eval.harness.token_limit import limit_run_into
from daemon_eval.util.limits import NO_LIMIT, check_text


class AlignedTexts:
    """Several systems' answers to the same examples, in the same order.

    Attributes:
        texts: Each system's texts, as they will be scored.
        references: The human texts, as they will be scored.
        notes: A sentence for each change that was made, to print under the table.
    """

    def __init__(self, systems: Mapping[str, Outputs], echo: bool | None) -> None:
        first = next(iter(systems.values()))
        kept = [at for at, e in enumerate(first.examples) if e.reference.strip()]
        kept = kept or list(range(len(first.examples)))
        self._uncut = {
            name: outputs.in_order_of(first, name).only(kept).cleaned(name, echo)
            for name, outputs in systems.items()
        }
        self._first = next(iter(self._uncut.values()))
        self.texts = {name: [x or "" for x in each.texts] for name, each in self._uncut.items()}
        self.references = [example.reference for example in self._first.examples]
        self.notes = [*dict.fromkeys(note for each in self._uncut.values() for note in each.notes)]
        if skipped := len(first.examples) - len(kept):
            self.notes.append(f"Skipped for every system: {skipped} rows with an empty reference.")

    def add_spaces(self) -> None:
        """Put a space after each prompt, for any system whose texts have lost it."""
        prompts = [example.prompt for example in self._first.examples]
        self.references = add_missing_spaces(prompts, self.references)
        for name, texts in self.texts.items():
            self.texts[name] = with_leading_spaces(texts, prompts, self.references)
            if self.texts[name] != texts:
                self.notes.append(f"{name}: a space was put between each prompt and its text.")

    def cut(self, limit: int, tokenizer: Tokenizer) -> None:
        """Cut the texts and the references to a number of tokens."""
        self.texts = {name: tokenizer.cut_all(texts, limit) for name, texts in self.texts.items()}
        self.references = tokenizer.cut_all(self.references, limit)
        self.notes.append(f"Texts and references are cut to {limit} tokens.")

    def match_reference_length(self, tokenizer: Tokenizer) -> int:
        """Cut the references where the texts break off. Return that limit, if it is certain."""
        systems = list(self.texts.values())
        check_text(max((text for texts in (*systems, self.references) for text in texts), key=len))
        if not (found := limit_run_into(systems, tokenizer)):
            return NO_LIMIT
        if max(tokenizer.count(self.references)) > found.tokens:
            self.notes.append(
                f"The texts break off at about {found.tokens} tokens, so the references are cut to "
                "that. --max-new-tokens sets a limit for both."
            )
        self.references = tokenizer.cut_all(self.references, found.tokens)
        return found.tokens if found.is_exact else NO_LIMIT

    def examples(self) -> list[Example]:
        """Return the examples, with their references as they will be scored."""
        pairs = zip(self._first.examples, self.references, strict=True)
        return [replace(example, reference=reference) for example, reference in pairs]

    def system_texts(self, name: str, keep_uncut: bool) -> list[Text]:
        """Return a system's texts for the metrics. `keep_uncut` lets those see the whole too."""
        return self._for_metrics(self._uncut[name], self.texts[name], keep_uncut)

    def reference_texts(self, keep_uncut: bool) -> list[Text]:
        """Return the human texts for the metrics, or nothing if there are no references."""
        if not self._first.has_references:
            return []
        human = replace(self._first, texts=[each.reference for each in self._first.examples])
        return self._for_metrics(human, self.references, keep_uncut)

    def _for_metrics(self, uncut: Outputs, texts: Sequence[str], keep_uncut: bool) -> list[Text]:
        return [
            Text(
                example.prompt,
                text,
                reference if self._first.has_references else None,
                example.columns,
                uncut=whole if keep_uncut and whole != text else None,
                uncut_reference=first.reference if first.reference != reference else None,
                failed=whole is None,
            )
            for example, text, whole, reference, first in zip(
                uncut.examples,
                texts,
                uncut.texts,
                self.references,
                self._first.examples,
                strict=True,
            )
        ]
