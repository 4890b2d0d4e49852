"""Prompts of any lengths share a batch, yet a plugin's logits processor never sees padding."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

type Processor = Callable[[Tensor, Tensor], Tensor]


class ProcessorGroups:
    """Gives the rows of each prompt length their own processors, which may keep state by row.

    The prompts must be in order of length, and so must the rows that each method is given.
    """

    def __init__(
        self,
        makers: Sequence[Callable[[], Processor]],
        prompt_ids: Sequence[Sequence[int]],
        device: torch.device,
    ) -> None:
        longest = max(map(len, prompt_ids))
        paddings = [longest - len(ids) for ids in prompt_ids]
        self.is_empty, self.padding_of_prompt = not makers, torch.tensor(paddings, device=device)
        self.groups = {padding: [make() for make in makers] for padding in dict.fromkeys(paddings)}

    def process(self, history: Tensor, scores: Tensor, prompts: Tensor) -> Tensor:
        """Run each group's processors on its rows. `prompts` has the index of each row's prompt."""
        paddings, counts = self.padding_of_prompt[prompts].unique_consecutive(return_counts=True)
        sizes, processed = counts.tolist(), []
        groups = zip(paddings.tolist(), history.split(sizes), scores.split(sizes), strict=True)
        for padding, ids, part in groups:
            for processor in self.groups[padding]:
                part = processor(ids[:, padding:].contiguous(), part)
            processed.append(part)
        return torch.cat(processed)

    def needed(self, prompts: Tensor, is_live: Tensor) -> Tensor:
        """Mark the rows that must stay in the batch. A group's rows leave only all together."""
        if self.is_empty:
            return is_live
        paddings = self.padding_of_prompt[prompts]
        return torch.isin(paddings, paddings[is_live])
