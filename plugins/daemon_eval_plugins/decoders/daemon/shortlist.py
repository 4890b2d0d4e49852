"""A few tokens stand for the vocabulary at each place of a human text, as in a sampled softmax."""

from collections.abc import Sequence

import torch
from torch import Tensor

from daemon_eval import Step

_LIKELIEST, _SAMPLED = 30, 48


def shortlist(
    step: Step, taken: Tensor, eos_ids: Sequence[int], may_end: bool, random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return some token ids for each row, and the log-probability that each of them stands for.

    They are the token that was `taken`, the end-of-text tokens, the likeliest others, and a
    stratified sample of the rest. A sum over them is an unbiased estimate of one over every token.
    """
    mass = step.probabilities.clone()
    eos = taken.new_tensor(eos_ids if may_end else []).expand(len(taken), -1)
    chosen = torch.cat([taken, eos], 1)
    known = mass.gather(1, chosen)
    known[:, 1:] *= eos != taken
    mass.scatter_(1, taken, 0.0)
    mass[:, list(eos_ids)] = 0
    likeliest = mass.topk(min(_LIKELIEST, mass.shape[1]), sorted=False)
    rest = mass.scatter_(1, likeliest.indices, 0.0).cumsum_(1)
    share = rest[:, -1:] / _SAMPLED
    strata = torch.arange(_SAMPLED) + torch.rand(len(taken), 1, generator=random)
    sampled = torch.searchsorted(rest, strata.to(share.device) * share).clamp_(
        max=mass.shape[1] - 1
    )
    ids = torch.cat([chosen, likeliest.indices, sampled], 1)
    return ids, torch.cat([known, likeliest.values, share.expand(-1, _SAMPLED)], 1).log()
