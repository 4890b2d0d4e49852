"""BERTScore (Zhang et al. 2020), without idf weights or rescaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge

from daemon_eval import Context, Register, Text, TextMetric, UserError, hookimpl

if TYPE_CHECKING:
    from torch import Tensor

    from daemon_eval_plugins.metrics.reader import Reader

# The layers that its authors chose, by their agreement with people.
_LAYERS = {
    "bert-base-multilingual-cased": 9,
    "bert-base-uncased": 9,
    "bert-large-uncased": 18,
    "deberta-xlarge-mnli": 40,
    "distilbert-base-uncased": 5,
    "distilroberta-base": 5,
    "roberta-base": 10,
    "roberta-large": 17,
    "xlm-roberta-base": 9,
    "xlm-roberta-large": 17,
}
_PAIRS_AT_ONCE = 32  # every token's state is held until its pair is matched


@dataclass
class BertScore(TextMetric):
    """How well the tokens of the text and of the reference match, by their embeddings."""

    model: str = "FacebookAI/roberta-large"
    layer: Annotated[int, Ge(0)] | None = None
    measure: Literal["f1", "precision", "recall"] = "f1"
    direction = "higher"
    needs_reference = True
    percent = True

    def check(self, context: Context) -> None:
        self._layer(context)

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return {"revision": context.with_model(self.model).model.revision}

    def score(self, texts: Sequence[Text], context: Context) -> list[float | None]:
        from transformers import AutoModel

        from daemon_eval_plugins.metrics.reader import Reader

        model, layer = context.with_model(self.model).model, self._layer(context)
        reader = context.shared((AutoModel, model), lambda: Reader(model, AutoModel, "float32"))
        pairs = [(text.continuation.strip(), (text.reference or "").strip()) for text in texts]
        values = []
        for first in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = pairs[first : first + _PAIRS_AT_ONCE]
            distinct = list(dict.fromkeys(side for pair in some if all(pair) for side in pair))
            known = dict(zip(distinct, _embed(distinct, reader, layer), strict=True))
            values += [self._match(*known[a], *known[b]) if a and b else None for a, b in some]
        return values

    def _match(
        self, own: "Tensor", own_words: "Tensor", human: "Tensor", human_words: "Tensor"
    ) -> float | None:
        """As in the original, a token may match a special one, which has no score itself."""
        if not (own_words.any() and human_words.any()):
            return None
        cosines = own @ human.T
        precision = float(cosines.amax(1)[own_words].mean())
        recall = float(cosines.amax(0)[human_words].mean())
        f1 = 2 * precision * recall / (precision + recall)
        return {"f1": f1, "precision": precision, "recall": recall}[self.measure]

    def _layer(self, context: Context) -> int:
        last = int(context.with_model(self.model).model.config.num_hidden_layers)
        usual = _LAYERS.get(self.model.rstrip("/").rpartition("/")[2], last)
        if (layer := usual if self.layer is None else self.layer) > last:
            raise UserError(f"{self.model} has {last} layers. Give bertscore a layer up to that.")
        return layer


def _embed(texts: Sequence[str], reader: "Reader", layer: int) -> list[tuple["Tensor", "Tensor"]]:
    """Each text's unit states, and which of them are not of a special token."""
    import torch

    words = reader.tokenizer
    # These tokenizers spell a word differently where no space comes before it.
    space = " " * (reader.network.config.model_type in ("roberta", "gpt2"))

    def encode(text: str) -> Any:
        return words(space + text.strip(), verbose=False)

    parts = [[encoding for _, encoding in reader.parts(text, encode)] for text in texts]
    flat = [encoding for own in parts for encoding in own]
    rows = iter(reader.read(flat, lambda out: out.hidden_states[layer], output_hidden_states=True))
    special, found = set(encode("")["input_ids"]) & set(words.all_special_ids), []
    for own in parts:
        states = torch.cat([next(rows)[: len(encoding["input_ids"])] for encoding in own])
        is_word = [token not in special for encoding in own for token in encoding["input_ids"]]
        found.append((torch.nn.functional.normalize(states, dim=1), torch.tensor(is_word)))
    return found


@hookimpl
def register_metrics(register: Register) -> None:
    register("bertscore", BertScore)
