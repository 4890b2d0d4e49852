"""A short search checks a stepper against one forward pass with no cache."""

import itertools
import logging
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from daemon_eval import Model, Stepper, UserError
from daemon_eval_plugins.backends.transformers.attention import without_cudnn
from daemon_eval_plugins.backends.transformers.batching import pad_rows
from daemon_eval_plugins.backends.transformers.loading import not_causal_error

# A factory takes the prompts, the number of rows for each, and the most steps.
StepperFactory = Callable[[Sequence[Sequence[int]], int, int], Stepper]

_PROMPTS = ("In the winter of 1947, when the river froze", "In a")  # They share a prefix.
_WORDS = " it was then that we all saw how far they had come from home by boat and on foot"
_LONGEST_PROMPT, _COUNT = 8, 2
# Before each step, these rows are kept. First all stay, then they fork, and then one drops.
_KEPT = ([0, 1, 2, 3], [3, 0, 0, 2, 1], [3, 2, 0, 1])
_SAME_PROMPT = ([0, 1], [2, 3])  # Of the rows that are left, 0 and 2 share a prompt, as do 1 and 3.
# These are in nats per token. Rounding alone moves GPT-2 and SmolLM2 by a tenth of this or less.
_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.04, torch.bfloat16: 0.2}
# Two rows of one pass are rounded alike, so this share of the logits' spread is no rounding.
_LOOKAHEAD_TOLERANCE = {torch.float32: 1e-4, torch.float16: 0.05, torch.bfloat16: 0.2}


class StepperProbe:
    """A test for steppers, with prompts of mixed length, and rows that fork and drop."""

    @torch.no_grad()
    def __init__(self, model: Model, module: PreTrainedModel, dtype: torch.dtype) -> None:
        self.device, self.tolerance = module.device, _TOLERANCE[dtype]
        self.prompts = [model.tokenizer.encode_prompt(text)[:_LONGEST_PROMPT] for text in _PROMPTS]
        word_ids = model.tokenizer.encode([_WORDS])[0]
        tokens = itertools.cycle(dict.fromkeys(word_ids))
        self.tokens = [[next(tokens) for _ in kept] for kept in _KEPT]
        rows = [ids for ids in self.prompts for _ in range(_COUNT)]
        for kept, added in zip(_KEPT, self.tokens, strict=True):
            rows = [[*rows[row], token] for row, token in zip(kept, added, strict=True)]
        logits = _uncached_logits(model, module, rows)
        ends = [
            logits[row_index, len(ids) - len(_KEPT) - 1 : len(ids)]
            for row_index, ids in enumerate(rows)
        ]
        self.expected = _logprobs(torch.stack(ends))  # Its shape is [rows, steps + 1, vocabulary].
        if self.expected.isnan().any():
            raise UserError(
                f"{model.name} gave NaN after a plain sentence. "
                "Try --backend transformers:dtype=float32."
            )
        one, other = (self.expected[rows, 0] for rows in _SAME_PROMPT)
        if (one - other).std() > _LOOKAHEAD_TOLERANCE[dtype] * one.std() + 1e-5:
            raise not_causal_error(model, "it reads later tokens too, as BERT and RoBERTa do")

    def passes(self, start: StepperFactory) -> bool:
        return self.error(start) <= self.tolerance

    @torch.no_grad()
    def error(self, start: StepperFactory) -> float:
        """Return the stepper's error in nats per drawn token, in the row where it is worst."""
        try:
            stepper = start(self.prompts, _COUNT, len(_KEPT))
            logits = stepper.logits[:, None].clone()
            for kept, added in zip(_KEPT, self.tokens, strict=True):
                rows = torch.tensor(kept, device=self.device)
                stepper.select(rows)
                stepper.step(torch.tensor(added, device=self.device))
                logits = torch.cat([logits[rows], stepper.logits[:, None]], 1)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # Each architecture has its own way to fail on what it does not support.
            logging.getLogger(__name__).info("A way of stepping failed.", exc_info=True)
            return math.inf
        gaps = (_logprobs(logits) - self.expected).abs()
        return float((self.expected.exp() * gaps).sum(-1).mean(1).max().nan_to_num(math.inf))


@without_cudnn
def _uncached_logits(
    model: Model, module: PreTrainedModel, rows: Sequence[Sequence[int]]
) -> Tensor:
    """Run the rows as texts are scored: padded on the right, where no causal model looks."""
    try:
        logits: Tensor = module(pad_rows(rows, module.device, "right")[0], use_cache=False).logits
    except (AttributeError, TypeError, ValueError) as error:
        raise not_causal_error(model, f"it gives no logits for a text alone ({error})") from error
    return logits


def _logprobs(logits: Tensor) -> Tensor:
    """Return log-probabilities that are finite even for the tokens that a model bans."""
    return logits.float().log_softmax(-1).clamp(min=-100)
