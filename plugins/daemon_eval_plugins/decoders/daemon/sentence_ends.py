"""The end of a sentence is detected from a text's last two tokens."""

import re
from typing import TYPE_CHECKING

from daemon_eval import Model, Step, Tables

if TYPE_CHECKING:
    from torch import Tensor

# The marks ! and ? do not count, or a chat model's "Sure!" would pass for an answer.
_FULL_STOP = re.compile(r"""(?<!\.)[.。।\u06d4]["'”’)\]*]*\s*$""")  # noqa: RUF001
# After these, a full stop is more often part of a numeral, an abbreviation or an ellipsis.
_NOT_LAST = re.compile(r"\s*(\d+|[A-Za-z]|Mrs?|Ms|Dr|St|vs|www|\.+)")


def token_texts(model: Model) -> list[str]:
    """Return the text of every token that the model or its tokenizer has."""
    tokenizer = model.tokenizer.inner
    count = max(len(tokenizer), model.config.get_text_config().vocab_size)
    return list(tokenizer.batch_decode([[token] for token in range(count)]))


def sentence_tables(model: Model) -> Tables:
    """Mark the tokens that `has_ended_sentence` looks for."""
    import torch

    pieces = token_texts(model)
    return {
        "is_full_stop": torch.tensor([bool(_FULL_STOP.search(each)) for each in pieces]),
        "may_end_sentence": torch.tensor([not _NOT_LAST.fullmatch(each) for each in pieces]),
    }


def has_ended_sentence(step: Step, tables: Tables) -> Tensor:
    """Tell whether each row's own text has just finished a sentence, as [rows, 1]."""
    last_two = step.history[:, -2:]
    ended = tables["may_end_sentence"][last_two[:, :1]] & tables["is_full_stop"][last_two[:, -1:]]
    return ended & (step.written >= 2)
