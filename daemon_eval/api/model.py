"""A Hugging Face model named by hub id or folder, or already loaded by the caller."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from daemon_eval.api.generation_config import settings_in
from daemon_eval.api.tokenizer import Tokenizer
from daemon_eval.util import clock, hub
from daemon_eval.util.code_hash import hash_file
from daemon_eval.util.digest import digest
from daemon_eval.util.errors import UserError

_MODEL_FILES = {".safetensors", ".bin", ".json", ".jinja", ".model"}
_TOKENIZER_FILES = {".json", ".jinja", ".model", ".txt", ".tiktoken"}
_VOCABULARIES = ("vocab.txt", "merges.txt", "*.tiktoken")
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


class Model:
    """A model's name and files, which are read only when they are first asked for.

    Loading the weights is left to a backend. For a model that is not from Hugging Face, such as a
    server's, use only `name`.

    Args:
        source: A hub id, a folder, a loaded transformers model, or a (model, tokenizer) pair.

    Attributes:
        name: The hub id or the folder, or whatever else the user gave as the model's name.
        loaded: The transformers model, if the caller passed one, and otherwise None.
    """

    def __init__(self, source: Any) -> None:
        given, self._tokenizer = source if isinstance(source, tuple) else (source, None)
        model: Any = getattr(given, "_orig_mod", given)  # This undoes torch.compile.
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

    def cached_if_offline(self) -> AbstractContextManager[None]:
        """Return a context manager in which only the cache is used, if the hub is out of reach.

        :meta private:
        """
        return hub.offline() if self._is_unreachable else nullcontext()

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Return a context manager to put around any code that reads the model's files.

        The time counts against no decoder, the cache is used if the hub is out of reach, and a
        failure to read becomes a `UserError` that names the model.
        """
        try:
            with clock.stopped(), self.cached_if_offline():
                yield
        except UnpicklingError as error:
            raise UserError(
                f"The weights of {self.name!r} are damaged, or hold code, which is never run. "
                "Use a copy of the model in safetensors."
            ) from error
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            if self._is_unreachable:
                reason = "The hub is out of reach. `run --prepare` downloads for such a machine."
            raise UserError(
                f"Cannot load the model {self.name!r}. Give a Hugging Face id that this machine "
                f"can reach, or the folder of a saved model. ({reason})"
            ) from error

    @property
    def has_adapter(self) -> bool:
        """Whether the model is, or includes, a PEFT adapter."""
        if self.loaded is not None:
            return bool(getattr(self.loaded, "peft_config", None))
        return self._adapter_config is not None

    @cached_property
    def base(self) -> Model | None:
        """The model that an adapter belongs on, or None if there is no other model to load."""
        if self.loaded is not None or self._adapter_config is None:
            return None
        if any(any(Path(self.name).glob(pattern)) for pattern in hub.WHOLE_WEIGHTS):
            return None
        with self.loading():
            name = json.loads(self._adapter_config.read_bytes()).get("base_model_name_or_path")
        if name:
            with suppress(UserError):
                if not (base := Model(name)).has_adapter and base._find("config.json"):
                    return base
        raise UserError(
            f"{self.name} is an adapter for {name or 'a model that it does not name'}, which is "
            f"no model that this machine can reach. In its {hub.ADAPTER_CONFIG}, set "
            "base_model_name_or_path to the base model's id or folder."
        )

    @cached_property
    def revision(self) -> str:
        """A name that changes with the weights, configuration or tokenizer, for `depends_on`.

        `run --prepare` downloads each model whose revision was asked for.
        """
        with self.loading():
            if self.loaded is None:
                own = self._revision_of(_MODEL_FILES) + self._vocabulary_hash
                return f"{own}@{self.base.revision}" if self.base else own
            import torch
            import xxhash

            weights = xxhash.xxh3_64()
            for tensor in self.loaded.state_dict().values():
                weights.update(tensor.cpu().flatten().view(torch.uint8).numpy())
            inner = self.tokenizer.inner
            rest = [inner.get_vocab(), inner.chat_template, self.eos_ids]
            # What an adapter adds also depends on these, which are in no weight.
            for layer in self.loaded.modules():
                if hasattr(layer, "base_layer"):
                    names = ("active_adapters", "disable_adapters", "scaling")
                    rest.append([getattr(layer, name, None) for name in names])
            return f"memory:{digest(weights.hexdigest(), self.config.to_json_string(), rest)}"

    @cached_property
    def tokenizer_revision(self) -> str:
        """A name that changes with the tokenizer. Asking for it reads no weights."""
        with self.loading():
            if self.loaded is None:
                return self._tokenizer_source._revision_of(_TOKENIZER_FILES)
            inner = self.tokenizer.inner
            return f"memory:{digest(inner.get_vocab(), inner.chat_template)}"

    @property
    def needs_download(self) -> bool:
        """Whether the model is on the hub, and the run depends on more of it than its tokenizer.

        :meta private:
        """
        return "revision" in vars(self) and bool(self._parts_on_hub)

    def download(self) -> None:
        """Download the model, and an adapter's base model, into the cache.

        :meta private:
        """
        for part in self._parts_on_hub:
            with part.loading():
                hub.download(part.name, part._commit)

    @property
    def _parts_on_hub(self) -> list[Model]:
        return [part for part in (self, self.base) if part and part._is_on_hub]

    @cached_property
    def _adapter_config(self) -> Path | None:
        return self._find(hub.ADAPTER_CONFIG)

    @cached_property
    def _tokenizer_source(self) -> Model:
        """This model, or its base if it is an adapter that was saved without a tokenizer."""
        return self.base if self.base and not self._find("tokenizer_config.json") else self

    def _find(self, file: str) -> Path | None:
        if not self._is_on_hub:
            return path if (path := Path(self.name) / file).is_file() else None
        with self.loading():
            return hub.find(self.name, file)

    @property
    def _is_on_hub(self) -> bool:
        is_id = self.loaded is None and _HUB_ID.fullmatch(self.name)
        return bool(is_id) and not Path(self.name).is_dir()

    @cached_property
    def _is_unreachable(self) -> bool:
        with clock.stopped():
            return self._is_on_hub and not hub.is_reachable(self.name)

    @cached_property
    def _commit(self) -> str:
        return hub.latest_commit(self.name)

    @property
    def _vocabulary_hash(self) -> str:
        """A suffix for the revision of a folder with no tokenizer.json. Older fits may lack it."""
        folder = Path(self.name)
        files = [path for pattern in _VOCABULARIES for path in sorted(folder.glob(pattern))]
        if not files or (folder / "tokenizer.json").exists():
            return ""
        return f"+{digest(list(map(hash_file, files)))[:8]}"

    def _revision_of(self, suffixes: Collection[str]) -> str:
        if not (folder := Path(self.name)).is_dir():
            return f"hub:{self._commit}"
        modules = folder.glob("[0-9]_*/*")  # An encoder has such modules.
        files = [path for path in sorted([*folder.iterdir(), *modules]) if path.suffix in suffixes]
        return f"folder:{digest(list(map(hash_file, files)))}"

    @cached_property
    def config(self) -> Any:
        """The model's transformers configuration. For an adapter, it is the base model's."""
        if self.loaded is not None:
            return self.loaded.config
        if self.base:
            return self.base.config
        with self.loading():
            from transformers import AutoConfig

            return AutoConfig.from_pretrained(self.name, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The model's tokenizer."""
        if self._tokenizer is not None:
            return Tokenizer(self._tokenizer)
        if self._tokenizer_source is not self:
            return self._tokenizer_source.tokenizer
        with self.loading():
            from transformers import AutoTokenizer

            # The class of a tokenizer may depend on the model, which an adapter does not describe.
            known = {"config": self.config} if self.base else {}
            return Tokenizer(
                AutoTokenizer.from_pretrained(self.name, trust_remote_code=False, **known)
            )

    @cached_property
    def eos_ids(self) -> list[int]:
        """The ids of all the tokens that end a text. Chat models often have several."""
        generation = getattr(self.loaded, "generation_config", None)
        if self.loaded is None:
            from transformers import GenerationConfig

            whole = self.base or self
            with whole.cached_if_offline(), suppress(OSError):  # The file is optional.
                generation = GenerationConfig.from_pretrained(whole.name)
        ids: set[int] = set()
        for source in (generation, self.config.get_text_config(), self.tokenizer.inner):
            declared = getattr(source, "eos_token_id", None)
            ids.update([declared] if isinstance(declared, int) else declared or [])
        return sorted(ids)

    @cached_property
    def generation_settings(self) -> Mapping[str, Any]:
        """The settings by which transformers' `generate()` would choose this model's tokens.

        These are `do_sample`, `temperature`, and each other one that is on, such as `top_k`, which
        is 50 unless the checkpoint's generation config says otherwise.
        """
        if self.loaded is not None:
            return settings_in(self.loaded.generation_config.to_dict())
        whole = self.base or self
        # Older checkpoints keep these settings in the model's own config.
        if not (file := whole._find("generation_config.json") or whole._find("config.json")):
            raise UserError(
                f"{self.name} has no generation config, since it is not the id or the folder of a "
                "Hugging Face model."
            )
        with self.loading():
            if not isinstance(config := json.loads(file.read_bytes()), dict):
                raise ValueError(f"{file.name} holds no JSON object.")
        return settings_in(config)

    @property
    def dtype(self) -> Any:
        """The torch dtype of the weights, as they are stored or as the caller loaded them."""
        return (self.config if self.loaded is None else self.loaded).dtype

    @property
    def context_length(self) -> int | None:
        """The most tokens that the model can read, or None if its architecture has no limit."""
        config = self.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", getattr(config, "max_seq_len", None))
        return limit if limit and limit > 0 else None
