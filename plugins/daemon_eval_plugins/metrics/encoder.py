"""Unit sentence embeddings of texts of any length."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

from daemon_eval import Model
from daemon_eval_plugins.backends.transformers.cpu_layers import pack_linears

# Other architectures may reach into their layers' weights, which packing takes away.
_PACKABLE = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")


class Encoder:
    def __init__(self, model: Model, pooling: Any) -> None:
        with model.loading():
            self.network = _load(model.name, pooling).float().requires_grad_(False)
        inner = self.network.transformers_model
        if inner and inner.device.type == "cpu" and inner.config.model_type in _PACKABLE:
            pack_linears(inner, torch.float32)
        tokenizer = self.network.tokenizer
        self.window = (self.network.max_seq_length or 512) - tokenizer.num_special_tokens_to_add()

    def embed(self, texts: Sequence[str]) -> NDArray[Any]:
        """A text beyond the window is the mean of its equal parts, rather than being cut."""
        if not texts:
            return np.empty((0, 0))
        spans = self.network.tokenizer(
            list(texts), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        parts = [self._parts(text, own) for text, own in zip(texts, spans, strict=True)]
        vectors = self.network.encode(
            [part for own in parts for part in own],
            batch_size=16 if self.network.device.type == "cpu" else 256,
            normalize_embeddings=True,
            show_progress_bar=False,
        )
        starts = np.cumsum([0, *map(len, parts[:-1])])
        sums: NDArray[Any] = np.add.reduceat(np.asarray(vectors, dtype=float), starts)
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)
        return sums

    def embed_words(self, words: Sequence[str]) -> NDArray[Any]:
        """In large batches, and once for all those that the encoder reads alike."""
        readings = list(map(tuple, self.network.tokenizer(list(words))["input_ids"]))
        distinct = dict(zip(readings, words, strict=True))
        vectors = self.network.encode(
            list(distinct.values()),
            batch_size=256,
            normalize_embeddings=True,
            show_progress_bar=False,
        )
        row_of = {reading: row for row, reading in enumerate(distinct)}
        return np.asarray(vectors)[[row_of[reading] for reading in readings]]

    def unknown_shares(self, texts: Sequence[str]) -> dict[str, float]:
        """For each text beyond ASCII, the share of its characters that the encoder cannot read."""
        tokenizer, shares = self.network.tokenizer, {}
        for text in (text for text in texts if not text.isascii()):
            read = tokenizer(text, return_offsets_mapping=True, verbose=False)
            tokens = zip(read["input_ids"], read["offset_mapping"], strict=True)
            unknown = sum(b - a for token, (a, b) in tokens if token == tokenizer.unk_token_id)
            shares[text] = unknown / len("".join(text.split()))
        return shares

    def _parts(self, text: str, spans: Sequence[tuple[int, int]]) -> list[str]:
        if len(spans) <= self.window:
            return [text]
        # With room to spare, since a word cut in two may take more tokens.
        count = int(len(spans) / (0.95 * self.window)) + 1
        cuts = [spans[len(spans) * part // count][0] for part in range(1, count)]
        return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _load(name: str, pooling: Any) -> SentenceTransformer:
    if pooling == "auto":
        return SentenceTransformer(name)
    if pooling == "pooler":
        output: Any = {"text": {"method": "forward", "method_output_name": "pooler_output"}}
        pooled = Transformer(name, modality_config=output, module_output_name="sentence_embedding")
        return SentenceTransformer(modules=[pooled])
    tokens = Transformer(name)
    return SentenceTransformer(modules=[tokens, Pooling(tokens.get_embedding_dimension(), pooling)])
