"""The engines that `export --to` can name."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from daemon_eval import Exporter, Model, Register, Request, UserError, hookimpl
from daemon_eval_plugins.engines.llama_cpp import llama_cpp_body
from daemon_eval_plugins.engines.modelfile import modelfile
from daemon_eval_plugins.engines.ollama import Runner, ollama_options
from daemon_eval_plugins.engines.transformers import generation_config
from daemon_eval_plugins.engines.vllm import sglang_body, vllm_body

_HUB_ID = re.compile(r"[\w-]+/[\w.-]+")
_USUAL_CONTEXT = 4096


class Transformers(Exporter):
    """A generation_config.json, which takes the place of the checkpoint's own."""

    def render(self, request: Request, model: Model | None) -> str:
        config = generation_config(request, model.eos_ids if model else ())
        if config["max_new_tokens"] is None:
            # With no limit at all, `generate()` would stop after 20 tokens.
            config["max_length"] = (model and model.context_length) or _USUAL_CONTEXT
        if model:
            tokenizer = model.tokenizer.inner
            config["bos_token_id"] = tokenizer.bos_token_id
            config["pad_token_id"] = tokenizer.pad_token_id
        else:
            _warn(
                "This file has no end-of-text ids, so it must not replace a checkpoint's. "
                "Give --model to have them written."
            )
        _warn_of_chat_settings("A generation_config.json", request, request.system)
        return _json(config)


class Vllm(Exporter):
    """A request body for vLLM's server."""

    def render(self, request: Request, model: Model | None) -> str:
        return _chat_body(vllm_body(request), request, model)


class Sglang(Exporter):
    """A request body for SGLang's server."""

    def render(self, request: Request, model: Model | None) -> str:
        return _chat_body(sglang_body(request), request, model)


class LlamaCpp(Exporter):
    """A request body for llama.cpp's server."""

    def render(self, request: Request, model: Model | None) -> str:
        return _chat_body(llama_cpp_body(request), request, model)


@dataclass
class Ollama(Exporter):
    """A Modelfile, for `ollama create`.

    Attributes:
        model: Ollama's name for the model, or a GGUF file. By default it is the value of `--model`.
        runner: The runner that serves the model. By default the file must be right on both.
    """

    model: str | None = None
    runner: Runner | None = None

    def render(self, request: Request, model: Model | None) -> str:
        options = ollama_options(request, self.runner)
        if not (name := self.model or (model and model.name)):
            raise UserError("A Modelfile starts from a model. Give its name in Ollama as --model.")
        if Path(name).exists():
            name = str(Path(name).absolute())  # Ollama would look for it beside the Modelfile.
        elif not self.model and _HUB_ID.fullmatch(name):
            _warn(
                f"Ollama would look for {name} in its own library, and not on Hugging Face. "
                "If it has another name for the model, write --to ollama:model=NAME."
            )
        _warn_of_chat_settings("A Modelfile", request, None)
        return (
            (f"# These settings are for Ollama's runner {self.runner}.\n" if self.runner else "")
            + "# On the routes under /v1, send temperature and top_p too, or each is reset to 1.\n"
            + modelfile(name, options, request.system)
        )


def _chat_body(settings: Mapping[str, object], request: Request, model: Model | None) -> str:
    """Return a body for /v1/chat/completions, which lacks only the user's message."""
    system = [] if request.system is None else [{"role": "system", "content": request.system}]
    chat = {"messages": system, "chat_template_kwargs": dict(request.template_options)}
    return _json({**({"model": model.name} if model else {}), **chat, **settings})


def _warn_of_chat_settings(file: str, request: Request, system: str | None) -> None:
    """Name the chat's settings that a file has no place for, unless every run has them."""
    given = request.template_options.items()
    options = [f"{k}={v}" for k, v in given if (k, v) != ("enable_thinking", False)]
    if lost := [*(["the system prompt"] if system is not None else []), *options]:
        _warn(f"{file} has no place for {' or '.join(lost)}. Give that with each prompt.")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _json(settings: Mapping[str, object]) -> str:
    return json.dumps(settings, indent=2, allow_nan=False) + "\n"


@hookimpl
def register_exporters(register: Register) -> None:
    register("transformers", Transformers)
    register("vllm", Vllm)
    register("sglang", Sglang)
    register("llama.cpp", LlamaCpp)
    register("ollama", Ollama)
