"""Coherence measures how close a continuation stays to its prompt."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from daemon_eval import Context, Model, Register, Text, TextMetric, UserError, hookimpl

if TYPE_CHECKING:
    from daemon_eval_plugins.metrics.encoder import Encoder

MAX_UNKNOWN_SHARE = 0.3  # This is a share of the text's characters.
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH_ONLY = "all-MiniLM-L6-v2"
# These are probabilities of being English. An English text that is mostly names falls below the
# first, but not the second.
_MAYBE_FOREIGN, _SURELY_FOREIGN = 0.05, 0.001


@dataclass
class Coherence(TextMetric):
    """How near the text keeps to its prompt: the cosine between their sentence embeddings.

    Attributes:
        model: The sentence encoder's hub id or folder.
        pooling: How the states of the tokens become one vector. `auto` follows the checkpoint.
        other_languages: The encoder for texts that are not in English. It is used only beside
            the default model, to which any two texts in one other language seem alike. If it
            is not given, it is paraphrase-multilingual-MiniLM-L12-v2.
    """

    model: str = f"sentence-transformers/{_ENGLISH_ONLY}"
    pooling: Literal["auto", "mean", "cls", "pooler"] = "auto"
    other_languages: str | None = None
    percent = True
    column_unit = "× 100"
    model_setting = "encoder"
    chart_axis = "y"

    @property
    def effective_pooling(self) -> str:
        """Resolve `auto` for SimCSE, whose checkpoints do not declare their pooling."""
        name = self.model.lower()
        if self.pooling == "auto" and "simcse" in name:
            return "cls" if "unsup" in name else "pooler"
        return self.pooling

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {
            "revision": self.encoder_model(context).revision,
            "pooling": self.effective_pooling,
        }

    def encoder(self, context: Context) -> Encoder:
        """Return the sentence encoder, which is loaded once in a run."""
        from daemon_eval_plugins.metrics.encoder import Encoder

        model, pooling = self.encoder_model(context), self.effective_pooling
        return context.shared((Encoder, model, pooling), lambda: Encoder(model, pooling))

    @property
    def multilingual(self) -> str:
        # The option stays unset by default, so that the metric keeps the SPEC that fits record.
        return self.other_languages or _MULTILINGUAL

    def download_models(self, texts: Sequence[Text], context: Context) -> None:
        # The model's own replies are not known yet, and any of them may leave English.
        replies = (Text(text.prompt, "Esta respuesta está escrita en español.") for text in texts)
        if any(self.is_foreign(reply, context) for reply in replies):
            replace(self, model=self.multilingual).depends_on(context)

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        foreign = [self.is_foreign(text, context) for text in texts]
        if not any(foreign):
            return self._cosines(texts, context)
        warnings.warn(
            f"coherence reads texts that are not in English with {self.multilingual}.",
            stacklevel=1,
        )
        metrics = {False: self, True: replace(self, model=self.multilingual, pooling="auto")}
        values = {}
        for key in set(foreign):
            group = [text for text, flag in zip(texts, foreign, strict=True) if flag == key]
            values[key] = iter(metrics[key]._cosines(group, context))
        return [next(values[key]) for key in foreign]

    def is_foreign(self, text: Text, context: Context) -> bool:
        if self.model.rpartition("/")[2] != _ENGLISH_ONLY or self.multilingual == self.model:
            return False
        english = context.shared(_load_english_detector, _load_english_detector)
        if (continuation := english(text.continuation)) > _MAYBE_FOREIGN:
            return False
        if english(text.prompt) <= _MAYBE_FOREIGN and continuation < _SURELY_FOREIGN:
            return True
        # An English instruction may be wrapped around a question in another language.
        return min(map(english, [text.prompt, *text.prompt.splitlines()])) < _SURELY_FOREIGN

    def _cosines(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        pairs = [(text.prompt.strip(), text.continuation.strip()) for text in texts]
        distinct = list(dict.fromkeys(side for pair in pairs if all(pair) for side in pair))
        unknown = self.encoder(context).unknown_shares(distinct)
        # To the encoder all unknown characters are alike, so two such texts would score high.
        readable = {text for text in distinct if unknown.get(text, 0) < MAX_UNKNOWN_SHARE}
        if len(readable) < len(distinct):
            warnings.warn(
                f"{self.model} cannot read the script of some texts, which have no coherence. Name "
                "another --encoder, such as paraphrase-multilingual-MiniLM-L12-v2.",
                stacklevel=1,
            )
        vectors: dict[str, Any] = {}
        # Each side is a batch of its own, which other rows and other metrics may have read already.
        for side in zip(*pairs, strict=True):
            batch = [text for text in dict.fromkeys(side) if text in readable]
            vectors.update(zip(batch, self.encoder(context).embed(batch), strict=True))
        return [
            float(vectors[a] @ vectors[b]) if a in vectors and b in vectors else None
            for a, b in pairs
        ]

    def encoder_model(self, context: Context) -> Model:
        """Find the model. As in sentence-transformers, its own models may omit their owner."""

        def find() -> Model:
            model = context.with_model(self.model).model
            try:
                model.revision  # noqa: B018
            except UserError:
                if "/" in self.model:
                    raise
                return context.with_model(f"sentence-transformers/{self.model}").model
            return model

        return context.shared((Coherence, self.model), find)


def _load_english_detector() -> Callable[[str], float]:
    """Return a function that gives the probability that a text is in English."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    # A prompt comes again with each of its candidates.
    return lru_cache(4096)(lambda text: float(dict(identifier.rank(text[:2000]))["en"]))


@hookimpl
def register_metrics(register: Register) -> None:
    register("coherence", Coherence)
