"""Stepping with no padding, for a model that would take padding for text."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from daemon_eval import Stepper


class GroupedStepper(Stepper):
    """One stepper for each length of prompt."""

    def __init__(
        self,
        start: Callable[[Sequence[Sequence[int]]], Stepper],
        prompts: Sequence[Sequence[int]],
        count: int,
    ) -> None:
        lengths = sorted(set(map(len, prompts)))
        self.groups = {n: start([ids for ids in prompts if len(ids) == n]) for n in lengths}
        device = self.groups[lengths[0]].logits.device
        self.lengths = torch.tensor(list(map(len, prompts)), device=device).repeat_interleave(count)
        self._gather()

    def step(self, tokens: Tensor) -> None:
        for length, group in self.groups.items():
            group.step(tokens[self.lengths == length])
        self._gather()

    def select(self, rows: Tensor) -> None:
        for length, group in list(self.groups.items()):
            is_own = self.lengths == length
            kept = (is_own.cumsum(0) - 1)[rows[is_own[rows]]]
            if len(kept):
                group.select(kept)
            else:
                del self.groups[length]
        self.lengths = self.lengths[rows]
        self._gather()

    def _gather(self) -> None:
        groups, places = list(self.groups.values()), self.lengths.argsort(stable=True).argsort()
        self.logits = torch.cat([group.logits for group in groups])[places]
        if hasattr(groups[0], "states"):
            width = groups[-1].states.shape[1]
            states = [pad(g.states, (0, 0, width - g.states.shape[1], 0)) for g in groups]
            self.states = torch.cat(states)[places]
