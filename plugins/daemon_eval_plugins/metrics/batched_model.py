"""A Hugging Face encoder or classifier is run in batches, on texts of any length."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from transformers.utils import logging

from daemon_eval import Model, UserError
from daemon_eval_plugins.backends.transformers.batching import longest_first

Encoding = Mapping[str, Sequence[int]]
_TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 8192}
_NO_LIMIT = 10**9  # A tokenizer that declares no limit reports a far larger one.


class BatchedModel:
    """A loaded model with its tokenizer. Its `window` is the most tokens that it reads at once."""

    def __init__(self, model: Model, auto_class: Any, dtype: str) -> None:
        self.tokenizer = model.tokenizer.inner
        verbosity = logging.get_verbosity()
        # Otherwise transformers lists every head of the checkpoint that is left out.
        logging.set_verbosity_error()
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
        # Models like RoBERTa count two positions that no token can have.
        self.window = min(declared, positions) if declared < _NO_LIMIT else positions - 2
        # A decoder finds its last token by the padding id of its configuration. If that is not
        # the tokenizer's, each text runs alone.
        pad = getattr(self.network.config.get_text_config(), "pad_token_id", None)
        can_pad = pad is not None and pad == self.tokenizer.pad_token_id
        self.batch_tokens = _TOKENS_PER_BATCH[self.network.device.type] if can_pad else 0

    def split(self, text: str, encode: Callable[[str], Encoding]) -> list[tuple[str, Encoding]]:
        """Halve the text between words until each part fits. Return the parts, encoded too."""
        encoding, middle = encode(text), len(text) // 2
        if len(encoding["input_ids"]) <= self.window or middle == 0:
            return [(text, encoding)]
        spaces = (match.start() for match in re.finditer(r"\s", text))
        nearby = [space for space in spaces if abs(space - middle) < middle / 2]
        cut = min(nearby, key=lambda space: abs(space - middle), default=middle)
        return [*self.split(text[:cut], encode), *self.split(text[cut:], encode)]

    @torch.inference_mode()
    def run(
        self, encodings: Sequence[Encoding], pick: Callable[[Any], torch.Tensor], **options: bool
    ) -> list[torch.Tensor]:
        """Return each encoding's row of the tensor that `pick` takes from the model's output.

        A row that has an entry for each token is padded on the right.
        """
        rows: dict[int, torch.Tensor] = {}
        lengths = [len(encoding["input_ids"]) for encoding in encodings]
        for batch in longest_first(lengths, self.batch_tokens):
            inputs = self.tokenizer.pad(
                [encodings[index] for index in batch],
                padding=len(batch) > 1,
                padding_side="right",
                return_tensors="pt",
            )
            output = self.network(**inputs.to(self.network.device), **options)
            rows.update(zip(batch, pick(output).float().cpu(), strict=True))
        return [rows[index] for index in range(len(encodings))]
