"""Decoders that draw candidates and keep the best: best-of-n, and minimum Bayes risk."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from daemon_eval import Context, Continuation, Prompt, Register, Text, energy, hookimpl
from daemon_eval_plugins.decoders.daemon.sir import Resampler


@dataclass(kw_only=True)
class _Reranker(Resampler):
    @abstractmethod
    def merits(self, texts: Sequence[Text], context: Context) -> energy.Array:
        """For each candidate, a prompt's being consecutive. NaN and empty texts always lose."""

    def generate(self, prompts: Sequence[Prompt], context: Context) -> list[Continuation]:
        groups, texts = self.draw(prompts, context)
        merits = np.nan_to_num(self.merits(texts, context), nan=np.finfo(float).min)
        merits[[not text.continuation.strip() for text in texts]] = -np.inf
        merits = merits.reshape(len(prompts), -1)
        return [g[best].costing(g) for g, best in zip(groups, merits.argmax(1), strict=True)]


@dataclass(kw_only=True)
class BestOfN(_Reranker):
    """The candidate that does best on one per-text metric."""

    metric: str = "coherence"
    prefer: Literal["higher", "lower"] | None = None  # by default, the metric's own good end

    def metric_specs(self, context: Context) -> Sequence[str]:
        return [self.metric]

    def merits(self, texts: Sequence[Text], context: Context) -> energy.Array:
        (metric,) = self.features(context)
        values = np.array(metric.checked_scores(texts, context), dtype=float)
        return values if (self.prefer or metric.better_end) == "higher" else -values


@dataclass(kw_only=True)
class Mbr(_Reranker):
    """Minimum Bayes risk: the candidate most like the others (Eikema and Aziz 2020)."""

    utility: Literal["chrf", "cosine"] = "chrf"

    def metric_specs(self, context: Context) -> Sequence[str]:
        return ["coherence"] if self.utility == "cosine" else []

    def aims(self, context: Context) -> Sequence[str]:
        return ()  # its cosines are between candidates, not with the prompt

    def merits(self, texts: Sequence[Text], context: Context) -> energy.Array:
        size, strings = self.candidates, [text.continuation for text in texts]
        pairs = [
            (own, strings[other])
            for index, own in enumerate(strings)
            for other in range(index - index % size, index - index % size + size)
            if other != index
        ]
        if self.utility == "cosine":
            (cosine,) = self.features(context)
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
