"""MAUVE (Pillutla et al. 2021), from mauve-text, on features computed in batches."""

import math
import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge

from daemon_eval import Backend, Context, Estimate, Model, Register, SetMetric, Spec, Text, hookimpl

_FEWEST_TEXTS = 100
_SIMCTG_TOKENS = 128
_FIRST_SEED = 25  # mauve-text's own
_HALVINGS = 8
_SPARE_TOKENS = 4  # for a BOS, and for a first word that is tokenised anew


@dataclass
class Mauve(SetMetric):
    """How far the texts' distribution overlaps the human one, over several k-means seeds."""

    model: str = "gpt2"
    seeds: Annotated[int, Ge(1)] | None = None  # by default 5, or 1 under a protocol
    protocol: Literal["simctg"] | None = None
    direction = "higher"
    heading = "MAUVE"
    needs_reference = True

    def notes(self, context: Context) -> Sequence[str]:
        if self.protocol or self.model.rpartition("/")[2] != "gpt2":
            return ()
        return ["its features are gpt2's. Most published figures use gpt2-large, and differ."]

    def depends_on(self, context: Context) -> Mapping[str, object]:
        featuriser = self._featuriser(context)
        tokens = _SIMCTG_TOKENS if self.protocol else context.limit
        # By name, since a finished run must not wait for tokenizers to load.
        other = not self.protocol and featuriser.model.name != context.tokenizer_model.name
        counted = {"tokenizer": context.tokenizer_model.name} if other else {}
        return {**featuriser.depends_on(context), "tokens": tokens, **counted}

    def score(self, texts: Sequence[Text], context: Context) -> Estimate:
        featuriser = self._featuriser(context)
        if self.protocol:
            # Room for more, since a character cut in two is tokenised again as several.
            pairs, limit = _simctg_pairs(texts, featuriser.model), 2 * _SIMCTG_TOKENS
        else:
            pairs, limit = _whole_pairs(texts, featuriser.model, context)
        if len(pairs) < _FEWEST_TEXTS:
            kind = f"pairs of {_SIMCTG_TOKENS} tokens" if self.protocol else "texts"
            return Estimate(
                None, note=f"it needs {_FEWEST_TEXTS} {kind}, and there are {len(pairs)}"
            )
        references, continuations = zip(*pairs, strict=True)
        human = context.shared(
            (Mauve, featuriser.identity.spec, self.model, limit, references),
            lambda: featuriser.last_states(references, limit),
        )
        own = featuriser.last_states(continuations, limit)
        seeds = range(_FIRST_SEED, _FIRST_SEED + (self.seeds or (1 if self.protocol else 5)))
        value = statistics.mean(_mauve(human, own, seed) for seed in seeds)
        if self.protocol:
            return Estimate(value, missing=len(texts) - len(pairs))
        return with_interval(value, human, own, [text.document or text.prompt for text in texts])

    def _featuriser(self, context: Context) -> Backend:
        """A protocol fixes the precision, since rounding can move a text to another cluster."""
        featuriser = context.language_model(self.model)
        if not self.protocol:
            return featuriser
        spec = Spec.parse(featuriser.identity.label)
        exact = Spec(spec.name, {**spec.options, "dtype": "float32"})
        return context.with_model(self.model, str(exact)).backend


def with_interval(value: float, human: Any, own: Any, documents: Sequence[str]) -> Estimate:
    """Add a 95% interval, from how much the figure differs between halves of the documents.

    A bootstrap would not do, since copies of a text form a cluster of their own.
    """
    import numpy as np
    from scipy.special import stdtrit

    names, document_of = np.unique(documents, return_inverse=True)
    if len(names) < 2:
        return Estimate(value)
    random, differences = np.random.default_rng(0), []
    for seed in range(_HALVINGS):
        # Neighbours in size part ways, so that the halves hold about as many texts.
        order = np.lexsort((random.random(len(names)), np.bincount(document_of)))
        is_first = np.isin(document_of, order[::2])
        one, other = (_mauve(human[half], own[half], seed) for half in (is_first, ~is_first))
        differences.append(one - other)
    # A half has twice the whole's variance, and a difference of two halves four times.
    error = float(np.sqrt(np.mean(np.square(differences)) / 4))
    margin = float(stdtrit(min(_HALVINGS, len(names) - 1), 0.975)) * error
    return Estimate(value, max(value - margin, 0), min(value + margin, 100), error, spread=error)


def _whole_pairs(
    texts: Sequence[Text], model: Model, context: Context
) -> tuple[list[tuple[str, str]], int]:
    """With the limit in `model`'s tokens: for some scripts GPT-2 needs three times as many."""
    sides = [[text.reference or "" for text in texts], [text.continuation for text in texts]]
    limit, room = context.limit, model.context_length or math.inf
    if limit >= room or not model.tokenizer.is_like(context.tokenizer):
        sides = [context.tokenizer.cut_all(side, limit) for side in sides]
        limit = 1 + max(model.tokenizer.count([*sides[0], *sides[1]]))  # one more for a BOS
    if limit > room:
        sides = [_ends(side, model, int(room) - _SPARE_TOKENS) for side in sides]
    return list(zip(*sides, strict=True)), limit


def _ends(texts: Sequence[str], model: Model, tokens: int) -> list[str]:
    """The feature is the last token's state, so a text past the context loses its start."""
    return [
        text[spans[-tokens][0] :] if len(spans) > tokens else text
        for text, spans in zip(texts, model.tokenizer.spans(texts), strict=True)
    ]


def _simctg_pairs(texts: Sequence[Text], model: Model) -> list[tuple[str, str]]:
    """Only those whose sides both reach the protocol's length, and cut to it."""
    humans = model.tokenizer.encode([t.uncut_reference or t.reference or "" for t in texts])
    own = model.tokenizer.encode([text.uncut or text.continuation for text in texts])
    decode = model.tokenizer.decode
    return [
        (decode(human[:_SIMCTG_TOKENS]), decode(generated[:_SIMCTG_TOKENS]))
        for human, generated in zip(humans, own, strict=True)
        if min(len(human), len(generated)) >= _SIMCTG_TOKENS
    ]


def _mauve(human: Any, own: Any, seed: int) -> float:
    from mauve import compute_mauve

    with _quiet_stderr():
        result = compute_mauve(p_features=human, q_features=own, seed=seed)
    # For equal histograms the curve is one point, and mauve-text's area can come out as 0.75.
    return 100.0 if (result.p_hist == result.q_hist).all() else 100 * float(result.mauve)


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """faiss warns, from C++, that MAUVE's own ten points per cluster are too few."""
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as original:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


@hookimpl
def register_metrics(register: Register) -> None:
    register("mauve", Mauve)
