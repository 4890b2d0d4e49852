"""Where a text's sentences end, told from its last two tokens."""

import re

import torch
from torch import Tensor

from daemon_eval import Model

# Not ! or ?, or a chat model's "Sure!" would pass for an answer.
_FULL_STOP = re.compile(r"""(?<!\.)[.。।\u06d4]["'”’)\]*]*\s*$""")  # noqa: RUF001
# After these it is more often part of a list's numeral, an abbreviation or an ellipsis.
_NOT_LAST = re.compile(r"\s*(\d+|[A-Za-z]|Mrs?|Ms|Dr|St|vs|www|\.+)")


class Sentences:
    def __init__(self, model: Model, device: torch.device) -> None:
        tokenizer = model.tokenizer.inner
        count = max(len(tokenizer), model.config.get_text_config().vocab_size)
        pieces = tokenizer.batch_decode([[token] for token in range(count)])
        self.eos = torch.tensor(model.eos_ids, dtype=torch.long, device=device)
        self.closes = torch.tensor([bool(_FULL_STOP.search(p)) for p in pieces], device=device)
        self.may_be_last = torch.tensor([not _NOT_LAST.fullmatch(p) for p in pieces], device=device)

    def with_eos_bias(self, logits: Tensor, ended: Tensor, bias: float) -> Tensor:
        """A copy, with `bias` on the end-of-text tokens of the rows that are `ended`."""
        added = bias * ended[:, None].to(logits.dtype)
        return logits.index_add(1, self.eos, added.expand(-1, len(self.eos)))

    def ended(self, tokens: Tensor) -> Tensor:
        """Whether one has just ended, before each of the tokens and after the last."""
        ended = tokens.new_zeros(*tokens.shape[:-1], tokens.shape[-1] + 1, dtype=torch.bool)
        ended[..., 2:] = self.may_be_last[tokens[..., :-1]] & self.closes[tokens[..., 1:]]
        return ended
