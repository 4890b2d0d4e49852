"""Decoders that draw candidates and keep the best: best-of-n, and minimum Bayes risk."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from daemon_eval import Context, Continuation, Prompt, Register, Text, energy, hookimpl
from daemon_eval_plugins.decoders.resampler import Resampler


@dataclass(kw_only=True)
class _Reranker(Resampler):
    @abstractmethod
    def scores(self, texts: Sequence[Text], context: Context) -> energy.Array:
        """Score the candidates, which come prompt by prompt. NaN and empty texts always lose."""

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        groups, texts = self.draw(prompts, context)
        scores = np.nan_to_num(self.scores(texts, context), nan=np.finfo(float).min)
        scores[[not text.continuation.strip() for text in texts]] = -np.inf
        scores = scores.reshape(len(prompts), -1)
        return [g[best].costing(g) for g, best in zip(groups, scores.argmax(1), strict=True)]


@dataclass(kw_only=True)
class BestOfN(_Reranker):
    """Keeps the candidate that does best on one per-text metric.

    Attributes:
        metric: The metric's SPEC.
        prefer: Which end of the metric is better. By default the metric itself says.
    """

    metric: str = "coherence"
    prefer: Literal["higher", "lower"] | None = None

    def metric_specs(self, context: Context) -> Sequence[str]:
        return [self.metric]

    def scores(self, texts: Sequence[Text], context: Context) -> energy.Array:
        (metric,) = self.feature_metrics(context)
        values = np.array(metric.checked_scores(texts, context), dtype=float)
        return values if (self.prefer or metric.better_end) == "higher" else -values


@dataclass(kw_only=True)
class Mbr(_Reranker):
    """Keeps the candidate most like the others: minimum Bayes risk (Eikema and Aziz 2020).

    Attributes:
        utility: How two candidates are compared: by chrF, or by the cosine of their embeddings.
    """

    utility: Literal["chrf", "cosine"] = "chrf"

    def metric_specs(self, context: Context) -> Sequence[str]:
        return ["coherence"] if self.utility == "cosine" else []

    def aims(self, context: Context) -> Sequence[str]:
        return ()  # Its cosines are between candidates, so it does not aim at coherence.

    def scores(self, texts: Sequence[Text], context: Context) -> energy.Array:
        size, strings = self.candidates, [text.continuation for text in texts]
        pairs = [
            (own, strings[other])
            for index, own in enumerate(strings)
            for other in range(index - index % size, index - index % size + size)
            if other != index
        ]
        if self.utility == "cosine":
            (cosine,) = self.feature_metrics(context)
            utilities = cosine.checked_scores([Text(*pair) for pair in pairs], context)
        else:
            from sacrebleu import CHRF

            chrf = CHRF()
            utilities = [chrf.sentence_score(own, [other]).score for own, other in pairs]
        totals: energy.Array = (
            np.array([x or 0.0 for x in utilities]).reshape(len(texts), -1).sum(1)
        )
        return totals


@hookimpl
def register_decoders(register: Register) -> None:
    register("best-of-n", BestOfN)
    register("mbr", Mbr)
