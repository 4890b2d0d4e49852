"""How close a continuation stays to its prompt."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from daemon_eval import Context, Model, Register, Text, TextMetric, UserError, hookimpl

if TYPE_CHECKING:
    from daemon_eval_plugins.metrics.encoder import Encoder

_HARD_TO_READ, _UNREADABLE = 0.15, 0.9  # shares of a text's characters


@dataclass
class Coherence(TextMetric):
    """The cosine between sentence embeddings of the prompt and the continuation."""

    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    pooling: Literal["auto", "mean", "cls", "pooler"] = "auto"
    percent = True

    @property
    def effective_pooling(self) -> str:
        """SimCSE's checkpoints don't declare theirs, and would get the mean."""
        name = self.model.lower()
        if self.pooling == "auto" and "simcse" in name:
            return "cls" if "unsup" in name else "pooler"
        return self.pooling

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"revision": self._encoder(context).revision, "pooling": self.effective_pooling}

    def encoder(self, context: Context) -> "Encoder":
        from daemon_eval_plugins.metrics.encoder import Encoder

        model, pooling = self._encoder(context), self.effective_pooling
        return context.shared((Encoder, model, pooling), lambda: Encoder(model, pooling))

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        pairs = [(text.prompt.strip(), text.continuation.strip()) for text in texts]
        distinct = list(dict.fromkeys(side for pair in pairs if all(pair) for side in pair))
        unknown = self.encoder(context).unknown_shares(distinct)
        if sum(unknown.get(prompt, 0) for prompt, _ in pairs) > _HARD_TO_READ * len(pairs):
            warnings.warn(
                f"{self.model} cannot read much of this script, so coherence means little. Name "
                "another --encoder, such as paraphrase-multilingual-MiniLM-L12-v2.",
                stacklevel=1,
            )
        # To the encoder all unreadable texts are alike, so any two would score 100.
        readable = [text for text in distinct if unknown.get(text, 0) < _UNREADABLE]
        vectors = dict(zip(readable, self.encoder(context).embed(readable), strict=True))
        return [
            float(vectors[a] @ vectors[b]) if a in vectors and b in vectors else None
            for a, b in pairs
        ]

    def _encoder(self, context: Context) -> Model:
        """sentence-transformers lets its own models go without their owner's name."""

        def find() -> Model:
            model = context.named(self.model)
            try:
                model.revision  # noqa: B018
            except UserError:
                if "/" in self.model:
                    raise
                return context.named(f"sentence-transformers/{self.model}")
            return model

        return context.shared((Coherence, self.model), find)


@hookimpl
def register_metrics(register: Register) -> None:
    register("coherence", Coherence)
