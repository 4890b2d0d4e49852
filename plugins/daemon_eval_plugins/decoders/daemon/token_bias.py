"""A server gives no logits, so its biases on tokens come from counting its own samples."""

import math
from collections import Counter
from collections.abc import Sequence

from daemon_eval import Context

_MOST_BIASES = 256  # OpenAI's protocol takes 300, and the end-of-text tokens need room too.
_PRIOR_TEXTS = 8
_SIGNIFICANT_Z = 2
# A favoured word draws more of its kind after it, so only a part of each gap is closed directly.
_SHARE_OF_GAP = 0.7


def token_biases(
    human: Sequence[str], sampled: Sequence[str], context: Context
) -> dict[str, float]:
    """Return the shrunk log-ratios of the tokens whose rates differ most clearly.

    Only the texts that hold a token count as evidence for it, since one text may repeat it often.
    """
    tokenizer = context.model.tokenizer
    sides = [tokenizer.encode(list(texts)) for texts in (human, sampled)]
    counts = [Counter(token for ids in side for token in ids) for side in sides]
    holders = [Counter(token for ids in side for token in set(ids)) for side in sides]
    totals = [max(each.total(), 1) for each in counts]
    found = []
    for token in sorted(counts[0] | counts[1]):
        evidence = holders[0][token] + holders[1][token]
        prior = (counts[0][token] + counts[1][token]) / sum(totals) * _PRIOR_TEXTS / evidence
        wanted, has = (
            own[token] / total + prior for own, total in zip(counts, totals, strict=True)
        )
        gap = math.log(wanted / has)
        if (z := abs(gap) * math.sqrt(evidence + _PRIOR_TEXTS) / 2) > _SIGNIFICANT_Z:
            found.append((z, token, round(_SHARE_OF_GAP * gap, 2)))
    return {str(token): bias for _, token, bias in sorted(found, reverse=True)[:_MOST_BIASES]}
