"""Any Hugging Face classification, regression or reward model can serve as a metric."""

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
    messages_of,
)

if TYPE_CHECKING:
    from daemon_eval_plugins.metrics.batched_model import BatchedModel


@dataclass
class Classifier(TextMetric):
    """A label's probability, or the output of a regression or reward model.

    Attributes:
        model: The model's hub id or folder.
        label: The label to score. It is required if the model has several.
        reads: What the model is given: the `continuation` alone, the continuation `joined` to
            the prompt, the two as a `pair` of segments, or the two as a `chat`. `auto` is `chat`
            if the model has a chat template, or else `continuation`.
        better: Which row wins. With `human` it is the one nearest the reference row.
        dtype: The precision that the model runs in.
    """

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
        self._output_index(model)
        if self.reads == "chat" and not model.tokenizer.has_chat_template:
            raise UserError(f"{self.model} has no chat template. Try reads=pair or reads=joined.")

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"revision": context.with_model(self.model).model.revision}

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        from transformers import AutoModelForSequenceClassification as Auto

        from daemon_eval_plugins.metrics.batched_model import BatchedModel

        model = context.with_model(self.model).model
        output = self._output_index(model)
        runner = context.shared(
            (Auto, model, self.dtype), lambda: BatchedModel(model, Auto, self.dtype)
        )
        parts = [self._parts(text, runner, model) for text in texts]
        encodings = [encoding for text_parts in parts for _, encoding in text_parts]
        rows = iter(runner.run(encodings, lambda result: _activation(result.logits.float(), model)))
        values: list[float | None] = []
        for text_parts in parts:
            lengths = [len(part) for part, _ in text_parts]
            total = sum(length * float(next(rows)[output]) for length in lengths)
            values.append(total / sum(lengths) if lengths else None)
        return values

    def _parts(self, text: Text, runner: BatchedModel, model: Model) -> list[tuple[str, Any]]:
        """Split a long text into parts, each of which is encoded with the whole prompt."""
        if not text.continuation.strip():
            return []
        encode = partial(self._encode, model, text.prompt)
        has_room = 2 * len(encode(".")["input_ids"]) <= runner.window
        if has_room or len(encode(text.continuation)["input_ids"]) <= runner.window:
            return runner.split(text.continuation, encode)
        warnings.warn(
            f"Some prompts leave too little of {self.model}'s {runner.window} tokens for their "
            "texts, which have no value. Try reads=continuation, or another model.",
            stacklevel=1,
        )
        return []

    def _encode(self, model: Model, prompt: str, text: str) -> Any:
        tokenizer, reads = model.tokenizer.inner, self.reads
        if reads == "chat" or (reads == "auto" and model.tokenizer.has_chat_template):
            turns = [*messages_of(prompt), {"role": "assistant", "content": text.strip()}]
            chat = model.tokenizer.render_chat(turns)
            return tokenizer(chat, add_special_tokens=False, verbose=False)
        if reads == "pair":
            return tokenizer(prompt.strip(), text.strip(), verbose=False)
        return tokenizer(prompt + text if reads == "joined" else text.strip(), verbose=False)

    def _output_index(self, model: Model) -> int:
        architectures = model.config.architectures or []
        if architectures and not any(
            "SequenceClassification" in architecture or "Reward" in architecture
            for architecture in architectures
        ):
            raise UserError(
                f"{self.model} is a {architectures[0]}, which gives a text no score. Name a model "
                "that was trained for sequence classification, regression or rewards."
            )
        labels = {str(name).casefold(): int(index) for index, name in model.config.id2label.items()}
        if self.label is None and len(labels) == 1:
            return 0
        if self.label is None or self.label.casefold() not in labels:
            choices = ", ".join(map(str, model.config.id2label.values()))
            raise UserError(f"Give classifier one of {self.model}'s labels, as label=: {choices}.")
        return labels[self.label.casefold()]


def _activation(logits: Any, model: Model) -> Any:
    problem = model.config.problem_type
    if problem == "multi_label_classification":
        return logits.sigmoid()
    return logits if problem == "regression" or logits.shape[1] == 1 else logits.softmax(1)


@hookimpl
def register_metrics(register: Register) -> None:
    register("classifier", Classifier)
