"""The end of a sentence is detected from a text's last two tokens."""

import re

import torch
from torch import Tensor

from daemon_eval import Model

# The marks ! and ? do not count, or a chat model's "Sure!" would pass for an answer.
_FULL_STOP = re.compile(r"""(?<!\.)[.。।\u06d4]["'”’)\]*]*\s*$""")  # noqa: RUF001
# After these, a full stop is more often part of a numeral, an abbreviation or an ellipsis.
_NOT_LAST = re.compile(r"\s*(\d+|[A-Za-z]|Mrs?|Ms|Dr|St|vs|www|\.+)")


class SentenceEndDetector:
    def __init__(self, model: Model, device: torch.device) -> None:
        tokenizer = model.tokenizer.inner
        count = max(len(tokenizer), model.config.get_text_config().vocab_size)
        pieces = tokenizer.batch_decode([[token] for token in range(count)])
        self.eos = torch.tensor(model.eos_ids, dtype=torch.long, device=device)
        self.is_full_stop = torch.tensor(
            [bool(_FULL_STOP.search(p)) for p in pieces], device=device
        )
        self.may_end_sentence = torch.tensor(
            [not _NOT_LAST.fullmatch(p) for p in pieces], device=device
        )

    def with_eos_bias(self, logits: Tensor, ended: Tensor, bias: float) -> Tensor:
        """Return a copy of the logits, with `bias` added to end-of-text in the `ended` rows."""
        added = bias * ended[:, None].to(logits.dtype)
        return logits.index_add(1, self.eos, added.expand(-1, len(self.eos)))

    def ended(self, tokens: Tensor) -> Tensor:
        """Tell whether a sentence has just ended, before each token and after the last."""
        ended = tokens.new_zeros(*tokens.shape[:-1], tokens.shape[-1] + 1, dtype=torch.bool)
        ended[..., 2:] = (
            self.may_end_sentence[tokens[..., :-1]] & self.is_full_stop[tokens[..., 1:]]
        )
        return ended
