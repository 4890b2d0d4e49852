"""BERTScore (Zhang et al. 2020) is computed here without idf weights or rescaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge

from daemon_eval import Context, Register, Text, TextMetric, UserError, hookimpl

if TYPE_CHECKING:
    from torch import Tensor

    from daemon_eval_plugins.metrics.batched_model import BatchedModel

# BERTScore's authors chose these layers, by their agreement with people.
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
_PAIRS_AT_ONCE = 32  # Every token's state is held until its pair is matched.


@dataclass
class BertScore(TextMetric):
    """How well the tokens of the text and of the reference match, by their embeddings.

    Attributes:
        model: The encoder's hub id or folder.
        layer: The layer whose states are compared. By default it is the choice of BERTScore's
            authors for the common models, or else the last.
        measure: Which of BERTScore's three figures to report.
    """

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

        from daemon_eval_plugins.metrics.batched_model import BatchedModel

        model, layer = context.with_model(self.model).model, self._layer(context)
        runner = context.shared(
            (AutoModel, model), lambda: BatchedModel(model, AutoModel, "float32")
        )
        pairs = [(text.continuation.strip(), (text.reference or "").strip()) for text in texts]
        values = []
        for first in range(0, len(pairs), _PAIRS_AT_ONCE):
            batch = pairs[first : first + _PAIRS_AT_ONCE]
            distinct = list(dict.fromkeys(side for pair in batch if all(pair) for side in pair))
            embedded = dict(zip(distinct, _embed(distinct, runner, layer), strict=True))
            values += [
                self._match(*embedded[a], *embedded[b]) if a and b else None for a, b in batch
            ]
        return values

    def _match(
        self, states: Tensor, is_word: Tensor, reference: Tensor, is_reference_word: Tensor
    ) -> float | None:
        """Match tokens greedily. A special token may be matched, but has no score itself."""
        if not (is_word.any() and is_reference_word.any()):
            return None
        cosines = states @ reference.T
        precision = float(cosines.amax(1)[is_word].mean())
        recall = float(cosines.amax(0)[is_reference_word].mean())
        f1 = 2 * precision * recall / (precision + recall)
        return {"f1": f1, "precision": precision, "recall": recall}[self.measure]

    def _layer(self, context: Context) -> int:
        last = int(context.with_model(self.model).model.config.num_hidden_layers)
        default = _LAYERS.get(self.model.rstrip("/").rpartition("/")[2], last)
        if (layer := default if self.layer is None else self.layer) > last:
            raise UserError(f"{self.model} has {last} layers. Give bertscore a layer up to that.")
        return layer


def _embed(texts: Sequence[str], runner: BatchedModel, layer: int) -> list[tuple[Tensor, Tensor]]:
    """Return each text's normalised token states, and a mask that is false at special tokens."""
    import torch

    tokenizer = runner.tokenizer
    # These tokenizers spell a word differently where no space comes before it.
    space = " " * (runner.network.config.model_type in ("roberta", "gpt2"))

    def encode(text: str) -> Any:
        return tokenizer(space + text.strip(), verbose=False)

    parts = [[encoding for _, encoding in runner.split(text, encode)] for text in texts]
    flat = [encoding for encodings in parts for encoding in encodings]
    rows = iter(runner.run(flat, lambda out: out.hidden_states[layer], output_hidden_states=True))
    special, embedded = set(encode("")["input_ids"]) & set(tokenizer.all_special_ids), []
    for encodings in parts:
        states = torch.cat([next(rows)[: len(encoding["input_ids"])] for encoding in encodings])
        is_word = [
            token not in special for encoding in encodings for token in encoding["input_ids"]
        ]
        embedded.append((torch.nn.functional.normalize(states, dim=1), torch.tensor(is_word)))
    return embedded


@hookimpl
def register_metrics(register: Register) -> None:
    register("bertscore", BertScore)
