"""Perplexity says how likely a decoder is to write the human texts."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from daemon_eval.api.decoder import Decoder, HumanLikelihood, is_one_request
from daemon_eval.api.example import Example
from daemon_eval.api.reasoning import has_reasoned
from daemon_eval.api.request import Continuation
from daemon_eval.results.results import Perplexity
from daemon_eval.runtime.context import RunContext
from daemon_eval.stats.intervals import Tally

_TEXTS_PER_BATCH = 64


def perplexity_of(
    name: str,
    decoder: Decoder,
    signature: Callable[[RunContext], object],
    examples: Sequence[Example],
    drawn: Mapping[int, Sequence[Continuation]],
    context: RunContext,
) -> Perplexity | None:
    """Return the perplexities, or None where they are infinite or reasoning hides them.

    Args:
        name: The decoder's row, for the progress bar.
        decoder: The fitted decoder.
        signature: A function that returns all that the decoder's results depend on.
        examples: The examples whose references are scored.
        drawn: What the decoder generated for those examples, by seed.
        context: The run.
    """
    found: list[HumanLikelihood] = []
    if any(has_reasoned(output) for outputs in drawn.values() for output in outputs):
        return None
    # A sampler's perplexity is exact, and so is the same with every seed.
    for seed, outputs in list(drawn.items())[: 1 if is_one_request(decoder) else None]:
        seeded = context.with_seed(seed)
        stored = context.cache.map(
            "likelihoods",
            f"{name}: perplexity",
            signature(seeded),
            list(zip(examples, outputs, strict=True)),
            _TEXTS_PER_BATCH,
            partial(_likelihoods, decoder, context=seeded),
        )
        if None in stored:
            return None
        found += [HumanLikelihood(**each) for each in stored]
    documents, tokens = [e.document for e in examples], [each.tokens for each in found]
    base, ebm, bound = (
        Tally.of([-getattr(each, kind) for each in found], documents, tokens).estimate(_capped_exp)
        for kind in ("base", "estimate", "bound")
    )
    gains = Tally.of([each.bound - each.base for each in found], documents)
    return Perplexity(base, ebm, bound, gains.estimate(float))


def _likelihoods(
    decoder: Decoder, batch: Sequence[tuple[Example, Continuation]], context: RunContext
) -> Sequence[HumanLikelihood | None]:
    with decoder.blamed("to give log-probabilities"):
        found = decoder.log_probability([e for e, _ in batch], [g for _, g in batch], context)
    if found is None or not all(math.isfinite(x.base + x.estimate + x.bound) for x in found):
        return [None] * len(batch)
    return found


def _capped_exp(value: float) -> float:
    """Exponentiate with a cap, since a runaway μ can make a perplexity overflow a float."""
    return math.exp(min(value, 300))
