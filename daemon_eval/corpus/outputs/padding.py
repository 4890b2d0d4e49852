"""Removing the special tokens that a tool leaves when it decodes a whole padded batch."""

import re

_IN_BARS = (
    "endoftext|startoftext|begin_of_text|end_of_text|eot_id|eom_id|im_end|end|return|"
    "pad|padding|finetune_right_pad_id|(?:begin|end)▁of▁sentence|▁pad▁"
)
_TOKEN = re.compile(
    rf"(<[|\uff5c](?:{_IN_BARS})[|\uff5c]>|</?s>|<(?:pad|bos|eos|end_of_turn)>|\[PAD\])"
)


def without_padding(text: str) -> str:
    """Remove start, end and padding tokens from both ends. Any within the text stay."""
    if len(parts := _TOKEN.split(text)) == 1:
        return text
    # The parts at odd indices are the tokens.
    filled = [index for index in range(0, len(parts), 2) if parts[index].strip()]
    return "".join(parts[filled[0] : filled[-1] + 1]) if filled else ""
