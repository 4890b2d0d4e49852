"""A sentence encoder embeds texts of any length as unit vectors."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

from daemon_eval import Model
from daemon_eval_plugins.backends.transformers.cpu_layers import pack_linears
from daemon_eval_plugins.backends.transformers.recent import Arrays, remembering

# Other architectures may reach into their layers' weights, which packing takes away.
_PACKABLE = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
_OUTPUTS = ("sentence_embedding", "mean_states")


class Encoder:
    """A loaded sentence encoder. Its `window` is the most tokens of text that it reads at once."""

    def __init__(self, model: Model, pooling: Any) -> None:
        with model.loading():
            self.network = _load(model.name, pooling).float().requires_grad_(False)
        inner = self.network.transformers_model
        if inner and inner.device.type == "cpu" and inner.config.model_type in _PACKABLE:
            pack_linears(inner, torch.float32)
        if inner:
            inner.config.output_hidden_states = True
        self.network.register_forward_hook(_pooled)
        self._read = remembering(self._pass)
        tokenizer = self.network.tokenizer
        self.window = (self.network.max_seq_length or 512) - tokenizer.num_special_tokens_to_add()

    def embed(self, texts: Sequence[str]) -> NDArray[Any]:
        """Embed each text. One that overflows the window gets the mean of its equal parts."""
        return self._read(texts)[0].copy() if texts else np.empty((0, 0))

    def mean_states(self, texts: Sequence[str]) -> NDArray[Any]:
        """Return the mean over each text's tokens of the states three quarters of the way up."""
        return self._read(texts)[1] if texts else np.empty((0, 0))

    def embed_words(self, words: Sequence[str]) -> NDArray[Any]:
        """Embed single words in large batches, and only once where several tokenise alike."""
        token_ids = list(map(tuple, self.network.tokenizer(list(words))["input_ids"]))
        distinct = dict(zip(token_ids, words, strict=True))
        vectors = self._encode(list(distinct.values()), batch_size=256)[0]
        row_of = {ids: row for row, ids in enumerate(distinct)}
        return vectors[[row_of[ids] for ids in token_ids]]

    def unknown_shares(self, texts: Sequence[str]) -> dict[str, float]:
        """Return the share of each non-ASCII text's characters that the encoder cannot read."""
        tokenizer, shares = self.network.tokenizer, {}
        for text in (text for text in texts if not text.isascii()):
            encoding = tokenizer(text, return_offsets_mapping=True, verbose=False)
            tokens = zip(encoding["input_ids"], encoding["offset_mapping"], strict=True)
            unknown = sum(b - a for token, (a, b) in tokens if token == tokenizer.unk_token_id)
            shares[text] = unknown / len("".join(text.split()))
        return shares

    def _pass(self, texts: Sequence[str]) -> Arrays:
        """Return the embeddings, and then the mean states."""
        spans = self.network.tokenizer(
            list(texts), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        parts = [
            self._split_evenly(text, offsets) for text, offsets in zip(texts, spans, strict=True)
        ]
        batch_size = 16 if self.network.device.type == "cpu" else 256
        counts = np.array([*map(len, parts)])
        vectors, states = (
            np.add.reduceat(each.astype(float), np.cumsum(counts) - counts)
            for each in self._encode(list(chain.from_iterable(parts)), batch_size)
        )
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors, (states / counts[:, None]).astype(np.float32)

    def _encode(self, texts: list[str], batch_size: int) -> Arrays:
        rows: Any = self.network.encode(
            texts, batch_size=batch_size, output_value=None, show_progress_bar=False
        )
        return [torch.stack([row[key] for row in rows]).cpu().numpy() for key in _OUTPUTS]

    def _split_evenly(self, text: str, spans: Sequence[tuple[int, int]]) -> list[str]:
        if len(spans) <= self.window:
            return [text]
        # The parts have room to spare, since a word that is cut in two may take more tokens.
        count = int(len(spans) / (0.95 * self.window)) + 1
        cuts = [spans[len(spans) * part // count][0] for part in range(1, count)]
        return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _pooled(_: Any, __: Any, features: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Reduce a batch's outputs to two vectors for each text, so that no token's are kept."""
    mean = embedding = features["sentence_embedding"]
    if layers := features.get("all_layer_embeddings"):  # Static embeddings have no layers.
        mask = features["attention_mask"][..., None]
        mean = (layers[3 * (len(layers) - 1) // 4] * mask).sum(1) / mask.sum(1).clamp(min=1)
    return dict(zip(_OUTPUTS, (torch.nn.functional.normalize(embedding), mean), strict=True))


def _load(name: str, pooling: Any) -> SentenceTransformer:
    if pooling == "auto":
        return SentenceTransformer(name)
    if pooling == "pooler":
        output: Any = {"text": {"method": "forward", "method_output_name": "pooler_output"}}
        pooled = Transformer(name, modality_config=output, module_output_name="sentence_embedding")
        return SentenceTransformer(modules=[pooled])
    tokens = Transformer(name)
    return SentenceTransformer(modules=[tokens, Pooling(tokens.get_embedding_dimension(), pooling)])
