"""A `Request` becomes an inference engine's settings, with nothing left to that engine's defaults.

Each function returns plain data, or raises `Inexpressible` to name what the engine would apply
differently. The caller adds the model, the prompt and any seed.
"""

from collections.abc import Callable, Mapping

from daemon_eval import Request
from daemon_eval_plugins.engines.engine import Inexpressible
from daemon_eval_plugins.engines.llama_cpp import llama_cpp_body
from daemon_eval_plugins.engines.ollama import ollama_options
from daemon_eval_plugins.engines.transformers import generation_config
from daemon_eval_plugins.engines.vllm import sglang_body, vllm_body

ENGINE_SETTINGS: Mapping[str, Callable[[Request], object]] = {
    "transformers": generation_config,
    "vllm": vllm_body,
    "sglang": sglang_body,
    "llama.cpp": llama_cpp_body,
    "ollama": ollama_options,
}

__all__ = [
    "ENGINE_SETTINGS",
    "Inexpressible",
    "generation_config",
    "llama_cpp_body",
    "ollama_options",
    "sglang_body",
    "vllm_body",
]
