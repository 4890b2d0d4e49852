"""The Vendi score (Friedman and Dieng 2023) is the effective number of different texts."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from daemon_eval import Context, GroupMetric, Metric, SetMetric, Text
from daemon_eval_plugins.metrics.coherence import MAX_UNKNOWN_SHARE, Coherence

if TYPE_CHECKING:
    from numpy.typing import NDArray


def vendi_score(vectors: NDArray[Any]) -> float:
    """Return the exponential of the entropy of the eigenvalues of these unit vectors' cosines."""
    from scipy.linalg import svdvals
    from scipy.stats import entropy

    # The squared singular values are those eigenvalues, and `entropy` scales them to sum to 1.
    return math.exp(entropy(svdvals(vectors) ** 2))


@dataclass
class _VendiMetric(Metric):
    model: str = Coherence.model
    model_setting = "encoder"

    def depends_on(self, context: Context) -> Mapping[str, object]:
        return Coherence(self.model).depends_on(context)

    def download_models(self, texts: Sequence[Text], context: Context) -> None:
        Coherence(self.model).download_models(texts, context)

    def figure(self, texts: Sequence[Text], context: Context) -> float | None:
        """Return the score of the texts that can be read, if there are at least two."""
        texts = [text for text in texts if text.continuation.strip()]
        reader = Coherence(self.model)
        # All of a set's vectors must come from one encoder, so the majority chooses it.
        if 2 * sum(reader.is_foreign(text, context) for text in texts) > len(texts):
            reader = Coherence(reader.multilingual)
            self._warn(f"reads texts that are not in English with {reader.model}.")
        encoder, strings = reader.encoder(context), [text.continuation.strip() for text in texts]
        unknown = encoder.unknown_shares(strings)
        # To the encoder all unknown characters are alike, so two such texts would seem the same.
        readable = [each for each in strings if unknown.get(each, 0) < MAX_UNKNOWN_SHARE]
        if len(readable) < len(strings):
            self._warn(f"leaves out texts that {reader.model} cannot read. Name another --encoder.")
        return vendi_score(encoder.embed(readable)) if len(readable) > 1 else None

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self.identity.label} {message}", stacklevel=1)


@dataclass
class Vendi(_VendiMetric, GroupMetric):
    """The effective number of different texts among a prompt's samples, by their embeddings.

    Attributes:
        model: The sentence encoder's hub id or folder.
    """

    direction = "higher"

    def score(self, groups: Sequence[Sequence[Text]], context: Context) -> list[float | None]:
        return [self.figure(group, context) for group in groups]


@dataclass
class CorpusVendi(_VendiMetric, SetMetric):
    """The effective number of different texts among all of a row's, by their embeddings.

    Attributes:
        model: The sentence encoder's hub id or folder.
    """

    def score(self, texts: Sequence[Text], context: Context) -> float | None:
        return self.figure(texts, context)
