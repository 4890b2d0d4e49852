"""A reply that quotes its prompt keeps to the model's first choice, which is often the answer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from daemon_eval import Step, Tilt

if TYPE_CHECKING:
    from torch import Tensor


@dataclass
class Quoting:
    """Runs another tilt, and then rules out all but the likeliest token in the rows that quote.

    A row quotes if its likeliest token would copy something from the prompt that the reply does not
    have yet: a pair of tokens, or one token that is rare.

    Attributes:
        inner: The other tilt.
        is_rare: A mask over the vocabulary.
        special: The ids of the tokens that lay out a chat. To end as a turn did is no quote.
    """

    inner: Tilt
    is_rare: Tensor
    special: Tensor

    def __call__(self, step: Step) -> Tensor:
        history, in_prompt = step.history, step.age > step.written
        self.is_rare, self.special = (x.to(history.device) for x in (self.is_rare, self.special))
        likeliest = step.logits.argmax(1, keepdim=True)
        alone = history == likeliest
        in_pair = alone[:, 1:] & (history[:, :-1] == history[:, -1:])
        quotes = _only_in(in_pair, in_prompt[:, 1:])
        quotes |= _only_in(alone, in_prompt) & self.is_rare[likeliest]
        quotes &= (likeliest != self.special).all(1, keepdim=True)
        return self.inner(step).masked_fill(quotes & (step.log_ratios < 0), -float("inf"))


def _only_in(found: Tensor, part: Tensor) -> Tensor:
    """Tell for each row whether something is found in a part of it, and nowhere else."""
    return found.any(1, keepdim=True) & ~(found & ~part).any(1, keepdim=True)
