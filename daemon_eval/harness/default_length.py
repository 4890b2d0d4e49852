"""On pairs, the length limit is by default taken from the references."""

import math
from collections.abc import Callable, Sequence

from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.harness.settings import Settings, complete
from daemon_eval.results.saved_fit import SavedFit
from daemon_eval.runtime.presets import PRESETS

_SHORTEST, _LONGEST, _STEP = 64, 512, 32
_WHOLE_SHARE = 0.9


def stated_length(given: Settings, saved: Sequence[SavedFit] = ()) -> int | None:
    """Return the length that the caller, the preset or a fit on pairs gives, if any does."""
    fitted = (fit.conditions.max_new_tokens for fit in saved if fit.conditions.stop_at_eos)
    if "max_new_tokens" in given or "max_new_tokens" in PRESETS[given.get("preset") or "quick"]:
        return complete(given)["max_new_tokens"]
    return next(fitted, None)


def default_length(
    references: Sequence[str],
    prompts: Sequence[str],
    tokenizer: Tokenizer,
    fits: Callable[[Sequence[str], int], bool],
) -> tuple[int, str]:
    """Return a limit that leaves most references whole, and a note that says so.

    Args:
        references: A sample of the references.
        prompts: The prompts that must leave room for the limit.
        tokenizer: The tokenizer that counts the lengths.
        fits: A function that tells whether the model has room for some prompts and a length.
    """
    lengths = sorted(tokenizer.count(references)) or [0]
    usual = lengths[math.ceil(_WHOLE_SHARE * len(lengths)) - 1]
    # A text that fills the limit counts as cut off, so there is room for one more token.
    length = wanted = min(max(_STEP * (usual // _STEP + 1), _SHORTEST), _LONGEST)
    for prompt in [] if wanted == _SHORTEST or fits(prompts, wanted) else prompts:
        # A prompt that no length leaves room for is refused later, if it is drawn.
        length = next(
            (n for n in range(length, _SHORTEST - 1, -_STEP) if fits([prompt], n)), length
        )
    whole = sum(each <= length for each in lengths) / len(lengths)
    reason = " The longest prompts leave no more of the model's context." * (length < wanted)
    return length, (
        f"The length limit is {length} tokens, which leaves about {math.floor(100 * whole)}% of "
        f"the references whole.{reason} --max-new-tokens sets another."
    )
