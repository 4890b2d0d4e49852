"""One pass over some texts gives both kinds of state that metrics compare."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from daemon_eval_plugins.backends.transformers.attention import without_cudnn
from daemon_eval_plugins.backends.transformers.recent import Arrays, remembering
from daemon_eval_plugins.backends.transformers.runner import ModelRunner
from daemon_eval_plugins.backends.transformers.scoring import nan_error, padded_batches


class StateReader:
    """A reader of states that remembers its latest sets of texts, since metrics share them."""

    def __init__(self, runner: ModelRunner) -> None:
        self.runner = runner
        self._read = remembering(self._pass)

    def last(self, texts: Sequence[str], max_tokens: int) -> NDArray[Any]:
        """Return the final layer's state at the last token of each text, cut to `max_tokens`."""
        limit = min(max_tokens, self.runner.model.context_length or max_tokens)
        return self._checked(self._read(self._encode(texts, limit))[0].copy(), texts)

    def mean(self, texts: Sequence[str], max_tokens: int) -> NDArray[Any]:
        """Return each text's mean state. One that overflows the context is read in equal parts."""
        sequences, size = self._encode(texts, max_tokens), self.runner.model.context_length
        counts = np.array([-(-len(ids) // (size or len(ids))) for ids in sequences])
        parts = [
            ids[start:end]
            for ids, count in zip(sequences, counts.tolist(), strict=True)
            for start, end in pairwise(len(ids) * at // count for at in range(count + 1))
        ]
        sums = np.add.reduceat(self._read(parts)[1], np.cumsum(counts) - counts)
        return self._checked(sums / counts[:, None].astype(np.float32), texts)

    def _encode(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        return [self.runner.tokenizer.encode_prompt(text)[:limit] for text in texts]

    @torch.no_grad()
    @without_cudnn
    def _pass(self, sequences: Sequence[Sequence[int]]) -> Arrays:
        """Return the last states, and then the mean ones."""
        last, mean = {}, {}
        for batch, ids in padded_batches(self.runner, sequences):
            output = self.runner.module.base_model(ids, use_cache=False, output_hidden_states=True)
            inner = output.hidden_states[3 * (len(output.hidden_states) - 1) // 4]
            for row, i in enumerate(batch):
                last[i] = output.last_hidden_state[row, len(sequences[i]) - 1].clone()
                mean[i] = inner[row, : len(sequences[i])].float().mean(0)
        order = range(len(sequences))
        return [torch.stack([own[i] for i in order]).float().cpu().numpy() for own in (last, mean)]

    def _checked(self, states: NDArray[Any], texts: Sequence[str]) -> NDArray[Any]:
        for text, is_finite in zip(texts, np.isfinite(states).all(1), strict=True):
            if not is_finite:
                raise nan_error(self.runner, text)
        return states
