"""A Hugging Face classification, regression or reward model as a metric."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from daemon_eval import (
    Context,
    Model,
    Register,
    Text,
    TextMetric,
    UserError,
    hookimpl,
)

if TYPE_CHECKING:
    from daemon_eval_plugins.metrics.reader import Reader


@dataclass
class Classifier(TextMetric):
    """A label's probability, or the output of a regression or reward model."""

    model: str
    label: str | None = None
    reads: Literal["auto", "continuation", "joined", "pair", "chat"] = "auto"
    better: Literal["human", "higher", "lower"] = "human"
    dtype: Literal["float32", "float16", "bfloat16"] = "float32"

    def __post_init__(self) -> None:
        self.direction = self.better  # type: ignore[misc]
        # A probability is a share, whose interval stops at 1, though `display` leaves it as it is.
        self.percent = self.label is not None  # type: ignore[misc]

    def display(self, mean: float) -> float:
        return mean

    def check(self, context: Context) -> None:
        model = context.with_model(self.model).model
        self._output(model)
        if self.reads == "chat" and not model.tokenizer.has_chat_template:
            raise UserError(f"{self.model} has no chat template. Try reads=pair or reads=joined.")

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"revision": context.with_model(self.model).model.revision}

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        from transformers import AutoModelForSequenceClassification as Auto

        from daemon_eval_plugins.metrics.reader import Reader

        model = context.with_model(self.model).model
        output = self._output(model)
        reader = context.shared((Auto, model, self.dtype), lambda: Reader(model, Auto, self.dtype))
        parts = [self._parts(text, reader, model) for text in texts]
        encodings = [encoding for own in parts for _, encoding in own]
        rows = iter(reader.read(encodings, lambda found: _values(found.logits.float(), model)))
        return [
            sum(len(part) * float(next(rows)[output]) for part, _ in own)
            / sum(len(part) for part, _ in own)
            if own
            else None
            for own in parts
        ]

    def _parts(self, text: Text, reader: "Reader", model: Model) -> list[tuple[str, Any]]:
        """Each part of a long text is read with the whole prompt."""
        if not text.continuation.strip():
            return []
        encode = partial(self._encode, model, text.prompt)
        has_room = 2 * len(encode(".")["input_ids"]) <= reader.window
        if has_room or len(encode(text.continuation)["input_ids"]) <= reader.window:
            return reader.parts(text.continuation, encode)
        warnings.warn(
            f"Some prompts leave too little of {self.model}'s {reader.window} tokens for their "
            "texts, which have no value. Try reads=continuation, or another model.",
            stacklevel=1,
        )
        return []

    def _encode(self, model: Model, prompt: str, text: str) -> Any:
        words, reads = model.tokenizer.inner, self.reads
        if reads == "chat" or (reads == "auto" and model.tokenizer.has_chat_template):
            turns = [
                {"role": "user", "content": prompt},
                {"role": "assistant", "content": text.strip()},
            ]
            chat = model.tokenizer.render_chat(turns)
            return words(chat, add_special_tokens=False, verbose=False)
        if reads == "pair":
            return words(prompt.strip(), text.strip(), verbose=False)
        return words(prompt + text if reads == "joined" else text.strip(), verbose=False)

    def _output(self, model: Model) -> int:
        kinds = model.config.architectures or []
        if kinds and not any(
            "SequenceClassification" in kind or "Reward" in kind for kind in kinds
        ):
            raise UserError(
                f"{self.model} is a {kinds[0]}, which gives a text no score. Name a model that "
                "was trained for sequence classification, regression or rewards."
            )
        labels = {str(name).casefold(): int(at) for at, name in model.config.id2label.items()}
        if self.label is None and len(labels) == 1:
            return 0
        if self.label is None or self.label.casefold() not in labels:
            choices = ", ".join(map(str, model.config.id2label.values()))
            raise UserError(f"Give classifier one of {self.model}'s labels, as label=: {choices}.")
        return labels[self.label.casefold()]


def _values(logits: Any, model: Model) -> Any:
    kind = model.config.problem_type
    if kind == "multi_label_classification":
        return logits.sigmoid()
    return logits if kind == "regression" or logits.shape[1] == 1 else logits.softmax(1)


@hookimpl
def register_metrics(register: Register) -> None:
    register("classifier", Classifier)
