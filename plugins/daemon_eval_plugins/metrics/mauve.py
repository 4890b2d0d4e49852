"""MAUVE (Pillutla et al. 2021) comes from mauve-text, on features that we compute in batches."""

import math
import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge

from daemon_eval import Backend, Context, Estimate, Model, Register, SetMetric, Spec, Text, hookimpl
from daemon_eval_plugins.metrics.featurisers import sides_within_limit

_MIN_TEXTS = 100
_SIMCTG_TOKENS = 128
_FIRST_SEED = 25  # This is mauve-text's default.
_SEEDS = 5
_SPLIT_HALF_ROUNDS = 8
_SPARE_TOKENS = 4  # These leave room for a BOS, and for a first word that is tokenised anew.


@dataclass
class Mauve(SetMetric):
    """How far the texts' distribution overlaps the human one, over several k-means seeds.

    Attributes:
        model: The language model whose last states are the features.
        seeds: The number of k-means seeds to average. By default it is 5, or 1 under a protocol.
        protocol: `simctg` follows SimCTG's convention, for comparing with published figures.
    """

    model: str = "gpt2"
    seeds: Annotated[int, Ge(1)] | None = None
    protocol: Literal["simctg"] | None = None
    direction = "higher"
    column_heading = "MAUVE"
    needs_reference = True

    def notes(self, context: Context) -> Sequence[str]:
        if self.protocol or self.model.rpartition("/")[2] != "gpt2":
            return ()
        return ["its features are gpt2's. Most published figures use gpt2-large, and differ."]

    def depends_on(self, context: Context) -> Mapping[str, object]:
        featuriser = self._featuriser(context)
        tokens = _SIMCTG_TOKENS if self.protocol else context.limit
        # Tokenizers are compared by name, since a cached run must not wait for them to load.
        differs = not self.protocol and featuriser.model.name != context.tokenizer_model.name
        tokenizer = {"tokenizer": context.tokenizer_model.name} if differs else {}
        return {**featuriser.depends_on(context), "tokens": tokens, **tokenizer}

    def score(self, texts: Sequence[Text], context: Context) -> Estimate:
        featuriser = self._featuriser(context)
        if self.protocol:
            # The limit is doubled, since a character cut in two is tokenised again as several.
            pairs, limit = _simctg_pairs(texts, featuriser.model), 2 * _SIMCTG_TOKENS
        else:
            pairs, limit = _whole_pairs(texts, featuriser.model, context)
        if len(pairs) < _MIN_TEXTS:
            kind = f"pairs of {_SIMCTG_TOKENS} tokens" if self.protocol else "texts"
            return Estimate(None, note=f"it needs {_MIN_TEXTS} {kind}, and there are {len(pairs)}")
        sides = zip(*pairs, strict=True)
        human, generated = (featuriser.last_states(side, limit) for side in sides)
        value = mauve_of(human, generated, self.seeds or (1 if self.protocol else _SEEDS))
        if self.protocol:
            return Estimate(value, missing=len(texts) - len(pairs))
        return _with_interval(
            value, human, generated, [text.document or text.prompt for text in texts]
        )

    def _featuriser(self, context: Context) -> Backend:
        """Return the features' backend. A protocol uses float32, as rounding can move a text."""
        featuriser = context.language_model(self.model)
        if not self.protocol:
            return featuriser
        spec = Spec.parse(featuriser.identity.label)
        exact = Spec(spec.name, {**spec.options, "dtype": "float32"})
        return context.with_model(self.model, str(exact)).backend


def _with_interval(value: float, human: Any, generated: Any, documents: Sequence[str]) -> Estimate:
    """Add a 95% interval, from how much the figure differs between halves of the documents."""
    import numpy as np
    from scipy.special import stdtrit

    names, document_of = np.unique(documents, return_inverse=True)
    if len(names) < 2:
        return Estimate(value)
    # A bootstrap would not do, since copies of a text form a cluster of their own.
    random, differences = np.random.default_rng(0), []
    for seed in range(_SPLIT_HALF_ROUNDS):
        # Documents of similar size are parted, so that the halves hold about as many texts.
        order = np.lexsort((random.random(len(names)), np.bincount(document_of)))
        is_first = np.isin(document_of, order[::2])
        one, other = (_mauve(human[half], generated[half], seed) for half in (is_first, ~is_first))
        differences.append(one - other)
    # A half has twice the whole's variance, and a difference of two halves four times.
    error = float(np.sqrt(np.mean(np.square(differences)) / 4))
    margin = float(stdtrit(min(_SPLIT_HALF_ROUNDS, len(names) - 1), 0.975)) * error
    return Estimate(value, max(value - margin, 0), min(value + margin, 100), error, spread=error)


def _whole_pairs(
    texts: Sequence[Text], model: Model, context: Context
) -> tuple[list[tuple[str, str]], int]:
    """Return the (reference, continuation) pairs, and the run's limit in `model`'s tokens."""
    sides, limit = sides_within_limit(texts, model, context)
    if limit > (context_length := model.context_length or math.inf):
        sides = [_truncate_left(side, model, int(context_length) - _SPARE_TOKENS) for side in sides]
    return list(zip(*sides, strict=True)), limit


def _truncate_left(texts: Sequence[str], model: Model, tokens: int) -> list[str]:
    """Keep the last tokens of each text, since its feature is the state of the very last."""
    return [
        text[spans[-tokens][0] :] if len(spans) > tokens else text
        for text, spans in zip(texts, model.tokenizer.spans(texts), strict=True)
    ]


def _simctg_pairs(texts: Sequence[Text], model: Model) -> list[tuple[str, str]]:
    """Return the pairs whose sides both reach the protocol's length, cut to that length."""
    references = model.tokenizer.encode([t.uncut_reference or t.reference or "" for t in texts])
    continuations = model.tokenizer.encode([text.uncut or text.continuation for text in texts])
    decode = model.tokenizer.decode
    return [
        (decode(human[:_SIMCTG_TOKENS]), decode(generated[:_SIMCTG_TOKENS]))
        for human, generated in zip(references, continuations, strict=True)
        if min(len(human), len(generated)) >= _SIMCTG_TOKENS
    ]


def mauve_of(human: Any, generated: Any, seeds: int = _SEEDS) -> float:
    """Return the MAUVE of two arrays of features, as a mean over k-means seeds."""
    return statistics.mean(_mauve(human, generated, _FIRST_SEED + n) for n in range(seeds))


def _mauve(human: Any, generated: Any, seed: int) -> float:
    from mauve import compute_mauve

    with _quiet_stderr():
        result = compute_mauve(p_features=human, q_features=generated, seed=seed)
    # For equal histograms the curve is one point, and mauve-text's area can come out as 0.75.
    return 100.0 if (result.p_hist == result.q_hist).all() else 100 * float(result.mauve)


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """Hide faiss's warning, from C++, that MAUVE's own ten points per cluster are too few."""
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as original:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


@hookimpl
def register_metrics(register: Register) -> None:
    register("mauve", Mauve)
