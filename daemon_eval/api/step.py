"""What a tilt and its token features read: the model's logits, and the tokens before them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

PADDING = -1


@dataclass(frozen=True)
class Step:
    """Some rows, each of which is about to take a token. Nothing here may be changed in place.

    Attributes:
        logits: The model's logits, of shape [rows, vocabulary].
        history: Each row's token ids from the prompt on, with −1 as padding on the left.
        written: How many of those ids follow the prompt, of shape [rows, 1].
    """

    logits: Tensor
    history: Tensor
    written: Tensor

    @cached_property
    def log_ratios(self) -> Tensor:
        """Each token's log-probability less that of the likeliest one. The least is −30."""
        return (self.logits - self.logits.amax(1, keepdim=True)).clamp_(min=-30)

    @cached_property
    def probabilities(self) -> Tensor:
        """The softmax of `log_ratios`."""
        return self.log_ratios.softmax(1)

    @cached_property
    def entropy(self) -> Tensor:
        """The entropy of each row's next token under the model, in nats, of shape [rows, 1]."""
        mean_ratio = (self.probabilities * self.log_ratios).sum(1, keepdim=True)
        return -self.probabilities.amax(1, keepdim=True).log() - mean_ratio

    @cached_property
    def age(self) -> Tensor:
        """How many tokens back each column of `history` lies, with 1 for the last."""
        import torch

        return torch.arange(self.history.shape[1], 0, -1, device=self.history.device)


#: A function from a `Step` to new logits. It keeps no state, so rows may come in any grouping.
Tilt = Callable[[Step], "Tensor"]
