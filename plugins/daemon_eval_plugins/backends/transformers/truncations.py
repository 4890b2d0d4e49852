"""Each truncation marks the tokens that it keeps, in all the rows at once."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

_MASS_SCALE = 2**40
_TOP_H_TOKENS = 100


def _top_k(scores: Tensor, k: int) -> Tensor:
    # The comparison is negated so that a NaN stays, and is reported.
    return (scores < scores.topk(min(k, scores.shape[1])).values[:, -1:]).logical_not_()


def _top_n_sigma(scores: Tensor, n: float) -> Tensor:
    finite = scores.masked_fill(scores.isneginf(), torch.nan)
    sigma = finite.sub_(finite.nanmean(1, keepdim=True)).square_().nanmean(1, keepdim=True).sqrt()
    return scores >= scores.amax(1, keepdim=True) - n * sigma


def _top_h(scores: Tensor, share: float) -> Tensor:
    top = scores.topk(min(_TOP_H_TOKENS, scores.shape[1]))
    entropy = torch.special.entr(top.values.softmax(1)).cumsum(1)
    kept = entropy <= share * entropy[:, -1:]
    kept[:, :1].fill_(True)
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, top.indices, kept)


def _top_p(scores: Tensor, probabilities: Tensor, mass: float) -> Tensor:
    return _within_mass(scores.amax(1, keepdim=True) - scores, probabilities, mass)


def _typical(scores: Tensor, probabilities: Tensor, mass: float) -> Tensor:
    # A token's surprisal less the entropy is its score's distance from the mean score.
    mean_score = (probabilities * scores).nansum(1, keepdim=True)
    return _within_mass((scores - mean_score).abs_(), probabilities, mass)


def _min_p(scores: Tensor, probabilities: Tensor, share: float) -> Tensor:
    return _at_least(probabilities, share * probabilities.amax(1, keepdim=True))


def _epsilon(scores: Tensor, probabilities: Tensor, floor: float | Tensor) -> Tensor:
    return _at_least(probabilities, floor * probabilities.sum(1, keepdim=True))


def _eta(scores: Tensor, probabilities: Tensor, eta: float) -> Tensor:
    probabilities /= probabilities.sum(1, keepdim=True)  # A long softmax sums to 1 only roughly.
    entropy = -(probabilities * probabilities.log()).nansum(1, keepdim=True)
    return _at_least(probabilities, (eta**0.5 * (-entropy).exp()).clamp(max=eta))


def _p_less(scores: Tensor, probabilities: Tensor, _: bool) -> Tensor:
    return _at_least(probabilities, probabilities.square().sum(1, keepdim=True))


# Both tables are keyed by the rule's field in a `Request`, whose value is the last argument.
BY_SCORE: Mapping[str, Callable[[Tensor, Any], Tensor]] = {
    "top_k": _top_k,
    "top_n_sigma": _top_n_sigma,
    "top_h": _top_h,
}
BY_PROBABILITY: Mapping[str, Callable[[Tensor, Tensor, Any], Tensor]] = {
    "top_p": _top_p,
    "typical_p": _typical,
    "min_p": _min_p,
    "epsilon": _epsilon,
    "eta": _eta,
    "p_less": _p_less,
    "mirostat": _epsilon,  # Its value is the floor that each row has reached.
}


def without_top_choices(scores: Tensor, threshold: float) -> Tensor:
    """Return the scores as XTC leaves them: of the tokens above a threshold, the least likely."""
    probabilities = scores.softmax(1)
    least = probabilities.masked_fill(probabilities < threshold, torch.inf).amin(1, keepdim=True)
    return scores.masked_fill(probabilities > least, -torch.inf)


def _at_least(probabilities: Tensor, floor: Tensor) -> Tensor:
    """Mark the probabilities that reach `floor`, and always the highest."""
    return probabilities >= floor.minimum(probabilities.amax(1, keepdim=True))


def _within_mass(rank: Tensor, probabilities: Tensor, mass: float) -> Tensor:
    """Mark the tokens of lowest rank, up to the one that reaches `mass`, and its ties."""
    # This is a radix select, since a sort costs more than the model's step. Non-negative floats
    # order as their bits do, and integer masses sum alike in any order.
    bits = rank.view(torch.int32)
    masses = (probabilities * _MASS_SCALE).long()
    wanted = (masses.sum(1, keepdim=True).double() * mass).long().clamp_(min=1)
    threshold = torch.zeros_like(bits[:, :1])
    for shift in (20, 10, 0):
        # The first bin gathers all that lies below the part of the threshold found so far.
        digits = (bits - threshold).bitwise_right_shift_(shift).clamp_(0, 2048)
        bins = masses.new_zeros(len(bits), 2049).scatter_add_(1, digits.long(), masses)
        threshold += (bins.cumsum(1) < wanted).sum(1, keepdim=True).int() << shift
    return bits <= threshold
