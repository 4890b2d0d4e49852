"""How near each token of a vocabulary is to a prompt, under a sentence encoder."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray

from daemon_eval import Context, Tokenizer, digest
from daemon_eval_plugins.metrics.coherence import Coherence


def affinities(prompts: Sequence[str], coherence: Coherence, context: Context) -> NDArray[Any]:
    """[prompts, vocabulary]: each token's centred unit embedding, times the prompt's."""
    tokens = context.shared(
        (affinities, coherence.identity.spec, context.model),
        lambda: _vocabulary(coherence, context).astype(np.float32),
    )
    embedded = coherence.encoder(context).embed([prompt.strip() for prompt in prompts])
    products: NDArray[Any] = embedded.astype(np.float32) @ tokens.T
    return products


def _vocabulary(coherence: Coherence, context: Context) -> NDArray[Any]:
    """Kept in Hugging Face's cache, since embedding 50,000 tokens takes half a minute."""
    assert context.backend.tokenizer is not None
    words = _words(context.backend.tokenizer)
    name = f"{digest(words, coherence.depends_on(context))}.npy"
    with suppress(OSError, ValueError, EOFError):
        stored: NDArray[Any] = np.load(_folder() / name, allow_pickle=False)
        return stored
    vectors = coherence.encoder(context).embed_words(words)
    is_word = np.array([bool(word) for word in words])
    centred = np.where(is_word[:, None], vectors - vectors[is_word].mean(0), 0).astype(np.float16)
    with suppress(OSError):  # a read-only cache only costs the time again
        draft = _folder() / f".{uuid.uuid4().hex}.npy"
        np.save(draft, centred)
        draft.replace(_folder() / name)
    return centred


def _folder() -> Path:
    return cached_assets_path("daemon-eval", "topic")


def _words(tokenizer: Tokenizer) -> list[str]:
    """Empty for spaces and special tokens, which get no bias."""
    ids = [[token] for token in range(len(tokenizer.inner))]
    return [word.strip() for word in tokenizer.inner.batch_decode(ids, skip_special_tokens=True)]
