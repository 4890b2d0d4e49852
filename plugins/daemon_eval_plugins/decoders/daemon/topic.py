"""How near each token of a vocabulary is to a prompt, under a sentence encoder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray

from daemon_eval import Context, TextEncoder, Tokenizer, UserError, atomic_file, digest


def affinities(prompts: Sequence[str], metric: Any, context: Context) -> NDArray[Any]:
    """Return [prompts, tokens] of the products of prompts' and centred tokens' embeddings."""
    tokens = context.shared(
        (affinities, metric.identity.spec, context.model),
        lambda: _vocabulary(metric, context).astype(np.float32),
    )
    encoder: TextEncoder = metric.encoder(context)
    embedded = encoder.embed([prompt.strip() for prompt in prompts])
    products: NDArray[Any] = embedded.astype(np.float32) @ tokens.T
    return products


def _vocabulary(metric: Any, context: Context) -> NDArray[Any]:
    """Embed every token, and keep that in Hugging Face's cache, since it takes half a minute."""
    assert context.backend.tokenizer is not None
    words = _words(context.backend.tokenizer)
    # Another plugin's `depends_on` may leave its encoder to be told by its options and its code.
    plugin = [] if metric.identity.is_built_in else [metric.identity.spec, metric.identity.source()]
    name = f"{digest(words, metric.depends_on(context), *plugin)}.npy"
    with suppress(OSError, ValueError, EOFError):
        stored: NDArray[Any] = np.load(_folder() / name, allow_pickle=False)
        return stored
    vectors = metric.encoder(context).embed_words(words)
    is_word = np.array([bool(word) for word in words])
    offsets = vectors - vectors[is_word].mean(0)
    centred: NDArray[Any] = np.where(is_word[:, None], offsets, 0).astype(np.float16)
    # A read-only cache only costs the time again.
    with suppress(OSError, UserError), atomic_file(_folder() / name, sync=False) as file:
        np.save(file, centred)
    return centred


def _folder() -> Path:
    return cached_assets_path("daemon-eval", "topic")


def _words(tokenizer: Tokenizer) -> list[str]:
    """Return each token's text. It is empty for spaces and special tokens, which get no bias."""
    ids = [[token] for token in range(len(tokenizer.inner))]
    return [word.strip() for word in tokenizer.inner.batch_decode(ids, skip_special_tokens=True)]
