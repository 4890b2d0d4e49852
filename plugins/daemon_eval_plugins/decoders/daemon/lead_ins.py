"""A reply may not end at a colon, where it has only announced its answer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from daemon_eval import Context, Step, Tilt
from daemon_eval_plugins.decoders.daemon.sentence_ends import token_texts

if TYPE_CHECKING:
    from torch import Tensor


@dataclass
class NoEndAtColon:
    """Runs another tilt, and then rules out the end of text after a colon and any spaces."""

    inner: Tilt
    is_colon: Tensor
    is_space: Tensor
    eos: Tensor

    @classmethod
    def around(cls, inner: Tilt, context: Context) -> NoEndAtColon:
        import torch

        def load() -> tuple[Tensor, Tensor, Tensor]:
            texts = [text.strip() for text in token_texts(context.model)]
            return (
                torch.tensor([text.endswith((":", "\uff1a")) for text in texts]),
                torch.tensor([not text for text in texts]),
                torch.tensor(context.model.eos_ids, dtype=torch.long),
            )

        return cls(inner, *context.shared((NoEndAtColon, context.model), load))

    def __call__(self, step: Step) -> Tensor:
        tables = (self.is_colon, self.is_space, self.eos)
        self.is_colon, self.is_space, self.eos = (x.to(step.logits.device) for x in tables)
        in_text = step.age <= step.written
        ages = step.age.where(in_text & ~self.is_space[step.history], step.age[0] + 1)
        is_last_word = ages == ages.amin(1, keepdim=True)
        at_colon = (is_last_word & in_text & self.is_colon[step.history]).any(1, keepdim=True)
        scores = self.inner(step)
        return scores.index_copy(
            1, self.eos, scores[:, self.eos].masked_fill(at_colon, -float("inf"))
        )
