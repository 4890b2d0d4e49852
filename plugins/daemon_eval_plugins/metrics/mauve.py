"""MAUVE (Pillutla et al. 2021), from mauve-text, on features computed in batches."""

import os
import statistics
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge

from daemon_eval import Context, Estimate, Model, Register, SetMetric, Text, hookimpl

_FEWEST_TEXTS = 100
_SIMCTG_TOKENS = 128
_FIRST_SEED = 25  # mauve-text's own


@dataclass
class Mauve(SetMetric):
    """How far the texts' distribution overlaps the human one, over several k-means seeds."""

    model: str = "gpt2"
    seeds: Annotated[int, Ge(1)] | None = None  # by default 5, or 1 under a protocol
    protocol: Literal["simctg"] | None = None
    direction = "higher"
    needs_reference = True

    def depends_on(self, context: Context) -> Mapping[str, object]:
        featuriser = context.language_model(self.model)
        tokens = _SIMCTG_TOKENS if self.protocol else context.limit
        # By name, since a finished run must not wait for tokenizers to load.
        other = not self.protocol and featuriser.model.name != context.tokenizer_model.name
        counted = {"tokenizer": context.tokenizer_model.name} if other else {}
        return {**featuriser.depends_on(context), "tokens": tokens, **counted}

    def score(self, texts: Sequence[Text], context: Context) -> Estimate:
        featuriser, limit = context.language_model(self.model), context.limit
        pairs = [(text.reference or "", text.continuation) for text in texts]
        if self.protocol:
            # Room for more, since a character cut in two is tokenised again as several.
            pairs, limit = _simctg_pairs(texts, featuriser.model), 2 * _SIMCTG_TOKENS
        else:
            pairs, limit = _whole_pairs(pairs, featuriser.model, context)
        if len(pairs) < _FEWEST_TEXTS:
            kind = f"pairs of {_SIMCTG_TOKENS} tokens" if self.protocol else "texts"
            return Estimate(
                None, note=f"it needs {_FEWEST_TEXTS} {kind}, and there are {len(pairs)}"
            )
        references, continuations = zip(*pairs, strict=True)
        human = context.shared(
            (Mauve, self.model, limit, references),
            lambda: featuriser.last_states(references, limit),
        )
        own = featuriser.last_states(continuations, limit)
        seeds = range(_FIRST_SEED, _FIRST_SEED + (self.seeds or (1 if self.protocol else 5)))
        values, dropped = [_mauve(human, own, seed) for seed in seeds], len(texts) - len(pairs)
        if len(values) == 1:
            return Estimate(values[0], missing=dropped)
        mean, spread = statistics.mean(values), statistics.stdev(values)
        return Estimate(mean, min(values), max(values), missing=dropped, spread=spread)


def _whole_pairs(
    pairs: list[tuple[str, str]], model: Model, context: Context
) -> tuple[list[tuple[str, str]], int]:
    """With the limit in `model`'s tokens: for some scripts GPT-2 needs three times as many."""
    limit = context.limit
    if not model.tokenizer.is_like(context.tokenizer):
        human, own = (context.tokenizer.cut_all(side, limit) for side in zip(*pairs, strict=True))
        pairs = list(zip(human, own, strict=True))
        limit = 1 + max(model.tokenizer.count([*human, *own]))  # one more for a BOS
    if limit > (model.context_length or limit):
        warnings.warn(
            f"MAUVE reads only the first {model.context_length} tokens of each text, which is "
            f"{model.name}'s context. Name a model with a longer one, as in mauve:model=ID.",
            stacklevel=1,
        )
    return pairs, limit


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
