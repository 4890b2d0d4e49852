"""A request's rules as one logits processor, for transformers' `generate()`."""

import torch
from torch import Tensor

from daemon_eval import PADDING, Model, Request, UserError
from daemon_eval_plugins.backends.transformers.logits import LogitsPipeline


class RequestProcessor:
    """Returns the log-probabilities that the backend would draw from, for one batch of prompts."""

    last: Tensor  # The next call learns from its ids which of these tokens each row took.
    drawn: Tensor

    def __init__(self, model: Model, request: Request, attention_mask: Tensor) -> None:
        self.model, self.request, self.is_padding = model, request, attention_mask == 0
        self.next_step = 0

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        prompts, width = self.is_padding.shape
        step = input_ids.shape[1] - width
        if step not in (0, self.next_step) or len(input_ids) % prompts:
            raise UserError(
                "This logits processor was made for other prompts, or generate() is not adding "
                "one token at a time. Make it anew with the attention mask of each batch."
            )
        if step == 0:
            self._start(scores)
        else:
            self.drawn = torch.cat([self.drawn, self.last.gather(1, input_ids[:, -1:])], 1)
        history = input_ids.clone()
        history[:, :width].masked_fill_(self.row_padding, PADDING)
        scores = self.pipeline.process(input_ids, self.pipeline.adjust(scores, history, 0, step))
        self.last = self.pipeline.logits(scores, self.drawn).log_softmax(1)
        self.next_step = step + 1
        return self.last.clone()

    def _start(self, scores: Tensor) -> None:
        model, device = self.model, scores.device
        self.pipeline = LogitsPipeline(self.request, model.eos_ids, device, [], model.tokenizer)
        copies = len(scores) // len(self.is_padding)  # This is `num_return_sequences`.
        self.row_padding = self.is_padding.to(device).repeat_interleave(copies, 0)
        self.drawn = scores.new_zeros(len(scores), 0)
