"""MAUVE (Pillutla et al. 2021), from mauve-text, on features computed in batches."""

import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge

from daemon_eval import Context, Estimate, Register, SetMetric, Text, hookimpl

_FEWEST_TEXTS = 100
_FIRST_SEED = 25  # mauve-text's own


@dataclass
class Mauve(SetMetric):
    """How far the texts' distribution overlaps the human one, over several k-means seeds."""

    model: str = "gpt2"
    seeds: Annotated[int, Ge(1)] = 5
    direction = "higher"
    needs_reference = True

    def depends_on(self, context: Context) -> Mapping[str, object]:
        featuriser = context.language_model(self.model)
        return {**featuriser.depends_on(context), "tokens": context.request.max_new_tokens}

    def score(self, texts: Sequence[Text], context: Context) -> Estimate:
        if len(texts) < _FEWEST_TEXTS:
            return Estimate(
                None, note=f"it needs {_FEWEST_TEXTS} texts, and there are {len(texts)}"
            )
        featuriser, limit = context.language_model(self.model), context.request.max_new_tokens
        references = tuple(text.reference or "" for text in texts)
        human = context.shared(
            (Mauve, self.model, limit, references),
            lambda: featuriser.last_states(references, limit),
        )
        own = featuriser.last_states([text.continuation for text in texts], limit)
        values = [_mauve(human, own, _FIRST_SEED + seed) for seed in range(self.seeds)]
        if self.seeds == 1:
            return Estimate(values[0])
        spread = statistics.stdev(values)
        return Estimate(statistics.mean(values), min(values), max(values), spread=spread)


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
