"""What a metric must offer for DAEMON to bias its proposal toward the prompt's topic."""

from collections.abc import Sequence
from typing import Any, Protocol


class TextEncoder(Protocol):
    """A sentence encoder, which a metric offers by returning it from `encoder(self, context)`.

    Such a metric can be the `coherence` of `biased`. If it is a constraint, `daemon` fits its topic
    bias with it. The vocabulary's embeddings are kept between runs, so the metric's options or its
    `depends_on` must identify the encoder's model.
    """

    def embed(self, texts: Sequence[str]) -> Any:
        """Return a NumPy array that holds a unit vector for each text.

        Args:
            texts: The prompts to embed.
        """

    def embed_words(self, words: Sequence[str]) -> Any:
        """Do as `embed` does for a whole vocabulary, which may need large batches to be quick.

        Args:
            words: The text of each token. Some are empty, and their vectors are not used.
        """
