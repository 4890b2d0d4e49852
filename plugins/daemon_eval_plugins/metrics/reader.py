"""A Hugging Face network that reads texts of any length, in batches."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from transformers.utils import logging

from daemon_eval import Model, UserError

Encoding = Mapping[str, Sequence[int]]
_TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 8192}
_NO_LIMIT = 10**9  # a tokenizer that declares none has a far larger one


class Reader:
    def __init__(self, model: Model, auto_class: Any, dtype: str) -> None:
        self.tokenizer = model.tokenizer.inner
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # or it lists every head of the checkpoint that is left out
        try:
            with model.loading():
                network, report = auto_class.from_pretrained(
                    model.name, dtype=dtype, trust_remote_code=False, output_loading_info=True
                )
        finally:
            logging.set_verbosity(verbosity)
        # A bare encoder's pooler is the one part that is never read.
        if missing := sorted(k for k in report["missing_keys"] if not k.startswith("pooler.")):
            raise UserError(
                f"{model.name} has no weights for {missing[0]}, so its scores would be random. "
                f"Name a model that was trained as a {type(network).__name__}."
            )
        self.network = network.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        declared, positions = self.tokenizer.model_max_length, model.context_length or _NO_LIMIT
        # RoBERTa's kind counts two positions that no token can have.
        self.window = min(declared, positions) if declared < _NO_LIMIT else positions - 2

    def parts(self, text: str, encode: Callable[[str], Encoding]) -> list[tuple[str, Encoding]]:
        """The text, halved between words until each part fits the window."""
        encoding, middle = encode(text), len(text) // 2
        if len(encoding["input_ids"]) <= self.window or middle == 0:
            return [(text, encoding)]
        spaces = (match.start() for match in re.finditer(r"\s", text))
        near = [at for at in spaces if abs(at - middle) < middle / 2]
        cut = min(near, key=lambda at: abs(at - middle), default=middle)
        return [*self.parts(text[:cut], encode), *self.parts(text[cut:], encode)]

    @torch.inference_mode()
    def read(
        self, encodings: Sequence[Encoding], pick: Callable[[Any], torch.Tensor], **options: bool
    ) -> list[torch.Tensor]:
        """Each one's row of what `pick` takes from the output. Any padding is on the right."""
        found: dict[int, torch.Tensor] = {}
        for batch in self._batches([len(each["input_ids"]) for each in encodings]):
            inputs = self.tokenizer.pad(
                [encodings[at] for at in batch],
                padding=len(batch) > 1,
                padding_side="right",
                return_tensors="pt",
            )
            output = self.network(**inputs.to(self.network.device), **options)
            found.update(zip(batch, pick(output).float().cpu(), strict=True))
        return [found[at] for at in range(len(encodings))]

    def _batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        # A decoder finds its last token by the padding id of its configuration.
        pad = getattr(self.network.config.get_text_config(), "pad_token_id", None)
        can_pad = pad is not None and pad == self.tokenizer.pad_token_id
        left = sorted(range(len(lengths)), key=lambda at: -lengths[at])
        while left:
            size = max(1, can_pad * _TOKENS_PER_BATCH[self.network.device.type] // lengths[left[0]])
            yield left[:size]
            left = left[size:]
