"""A Hugging Face model named by hub id or folder, or already loaded by the caller."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from daemon_eval import clock
from daemon_eval.digest import digest
from daemon_eval.errors import UserError
from daemon_eval.tokenizer import Tokenizer

_MODEL_FILES = {".safetensors", ".bin", ".json", ".jinja", ".model"}


class Model:
    """Nothing is read until it is asked for, and the weights are left to the backend."""

    def __init__(self, source: Any) -> None:
        """`source` is an id, a folder, a loaded model, or a (model, tokenizer) pair."""
        model, self._tokenizer = source if isinstance(source, tuple) else (source, None)
        self.loaded: Any = None if isinstance(model, str | Path) else model
        if self.loaded is None:
            self.name = str(Path(model).expanduser()) if str(model).startswith("~") else str(model)
        elif not hasattr(model, "name_or_path"):
            raise UserError(
                f"A model is a hub id, a folder or a transformers model: got {model!r}."
            )
        elif model.name_or_path or self._tokenizer is not None:
            self.name = model.name_or_path or type(model).__name__
        else:
            raise UserError(
                "This model has no name to find a tokenizer by. Pass (model, tokenizer)."
            )

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Around any read of the model's files."""
        try:
            with clock.loading():
                yield
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"Cannot load the model {self.name!r}. Give a Hugging Face id that this machine "
                f"can reach, or the folder of a saved model. ({reason})"
            ) from error

    @cached_property
    def revision(self) -> str:
        """Changes whenever the weights, configuration or tokenizer do."""
        import xxhash

        with self.loading():
            if self.loaded is not None:
                import torch

                weights = xxhash.xxh3_64()
                for tensor in self.loaded.state_dict().values():
                    weights.update(tensor.cpu().flatten().view(torch.uint8).numpy())
                words = self.tokenizer.inner
                rest = [words.get_vocab(), words.chat_template, self.eos_ids]
                return f"memory:{digest(weights.hexdigest(), self.config.to_json_string(), rest)}"
            if (folder := Path(self.name)).is_dir():
                hashes = []
                for path in sorted(
                    [*folder.iterdir(), *folder.glob("[0-9]_*/*")]
                ):  # an encoder's modules
                    if path.suffix in _MODEL_FILES:
                        with path.open("rb") as file:
                            hashes.append(hashlib.file_digest(file, xxhash.xxh3_64).hexdigest())
                return f"folder:{digest(hashes)}"
            from huggingface_hub import hf_hub_download

            return f"hub:{Path(hf_hub_download(self.name, 'config.json')).parent.name}"

    @cached_property
    def config(self) -> Any:
        if self.loaded is not None:
            return self.loaded.config
        with self.loading():
            from transformers import AutoConfig

            return AutoConfig.from_pretrained(self.name, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self._tokenizer is not None:
            return Tokenizer(self._tokenizer)
        with self.loading():
            from transformers import AutoTokenizer

            return Tokenizer(AutoTokenizer.from_pretrained(self.name, trust_remote_code=False))

    @cached_property
    def eos_ids(self) -> list[int]:
        """Every token that ends a text. Chat models often have several."""
        generation = getattr(self.loaded, "generation_config", None)
        if self.loaded is None:
            from transformers import GenerationConfig

            with suppress(OSError):  # the file is optional
                generation = GenerationConfig.from_pretrained(self.name)
        ids: set[int] = set()
        for source in (generation, self.config.get_text_config(), self.tokenizer.inner):
            declared = getattr(source, "eos_token_id", None)
            ids.update([declared] if isinstance(declared, int) else declared or [])
        return sorted(ids)

    @property
    def context_length(self) -> int | None:
        """None where the architecture has no limit."""
        config = self.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", getattr(config, "max_seq_len", None))
        return limit if limit and limit > 0 else None
