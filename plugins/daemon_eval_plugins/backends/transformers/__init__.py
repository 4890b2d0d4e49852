"""The `transformers` backend. Torch is imported only once there is work to do."""

import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from annotated_types import Ge

from daemon_eval import (
    Ability,
    Context,
    Continuation,
    Likelihood,
    Prompt,
    Register,
    Request,
    Step,
    Stepper,
    UserError,
    excerpt,
    hookimpl,
)
from daemon_eval_plugins.backends.base import TokenIdBackend

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

    from daemon_eval_plugins.backends.transformers.precision import Placement
    from daemon_eval_plugins.backends.transformers.runner import ModelRunner
    from daemon_eval_plugins.backends.transformers.states import StateReader


@dataclass
class Transformers(TokenIdBackend):
    """Any Hugging Face causal language model, on the CPU or CUDA.

    Attributes:
        dtype: The precision. `auto` takes the fastest that keeps the model's probabilities.
        device: `cpu`, `cuda` or a numbered GPU such as `cuda:1`. `auto` prefers a GPU.
        batch_size: The number of sequences at once. By default it follows from the free memory.
        device_map: How to spread a model that one device cannot hold. `auto` fills the GPUs
            evenly, and `sequential` fills them one after another.
        gpu_gib: With a device map, the most memory that weights may take on each GPU.
        cpu_gib: With a device map, the most main memory that weights may take.
    """

    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    device: str = "auto"
    batch_size: Annotated[int, Ge(1)] | None = None
    device_map: Literal["auto", "sequential"] | None = None
    gpu_gib: Annotated[float, Ge(0)] | None = None
    cpu_gib: Annotated[float, Ge(0)] | None = None

    def __post_init__(self) -> None:
        if not self.device_map and (self.gpu_gib, self.cpu_gib) != (None, None):
            raise UserError("gpu-gib and cpu-gib are limits of a device map. Add device-map=auto.")

    @cached_property
    def placement(self) -> Placement:
        from daemon_eval_plugins.backends.transformers.device_map import DeviceMap
        from daemon_eval_plugins.backends.transformers.precision import Placement

        limits = (self.gpu_gib, self.cpu_gib)
        device_map = DeviceMap(self.device_map, *limits) if self.device_map else None
        return Placement.choose(self.model, self.device, self.dtype, device_map)

    @cached_property
    def runner(self) -> ModelRunner:
        from daemon_eval_plugins.backends.transformers.runner import ModelRunner

        with self.model.loading():
            return ModelRunner(self.model, self.placement)

    @property
    def abilities(self) -> set[Ability]:
        return set(get_args(Ability))

    def depends_on(self, context: Context) -> Mapping[str, object]:
        def choose() -> dict[str, str]:
            with self.model.loading():
                return {"device": self.placement.device.type, "dtype": self.placement.precision}

        def recall() -> Mapping[str, str]:
            """Store the choice, since importing torch takes longer than a cached run does."""
            inputs = [
                self.identity.spec,
                self.identity.source(),
                self.model.revision,
                _machine_fingerprint(),
            ]
            stored: Mapping[str, str] = context.stored("placement", inputs, choose)
            return stored

        if context.folder and self.model.loaded is None:
            placement = context.shared((Transformers, self.model, self.identity.spec), recall)
        else:
            placement = choose()
        return {"model": self.model.name, "revision": self.model.revision, **placement}

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        return self._batch_size(self._encode_prompts(prompts, request), request)

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        from daemon_eval_plugins.backends.transformers.sampling import sample

        if not prompts:
            return []
        ids = self._encode_prompts([prompt.text for prompt in prompts], request)
        return sample(self.runner, prompts, ids, request, self._batch_size(ids, request))

    def score(
        self,
        prompts: Sequence[str],
        texts: Sequence[str | Sequence[int]],
        request: Request,
        under: Sequence[Request] = (),
    ) -> list[Likelihood]:
        from daemon_eval_plugins.backends.transformers.scoring import score

        pairs = self._encode_pairs(prompts, texts, request)
        return score(self.runner, prompts, pairs, request, under)

    def start(self, prompts: Sequence[Prompt], request: Request) -> Stepper:
        encode = self.tokenizer.encode_prompt
        ids = [prompt.token_ids or encode(prompt.text, request) for prompt in prompts]
        for prompt, prompt_ids in zip(prompts, ids, strict=True):
            self._check_fits(prompt.text, len(prompt_ids), request.max_new_tokens)
        return self.runner.start(ids, request.count, request.max_new_tokens, request.states)

    def read(self, pairs: Sequence[tuple[list[int], list[int]]]) -> Iterator[tuple[int, Step]]:
        from daemon_eval_plugins.backends.transformers.scoring import read

        return read(self.runner, pairs)

    def embeddings(self, tokens: Tensor) -> Tensor:
        # A model of the caller's is read as it is, since `generate()` has no use for our copy.
        module = self.model.loaded or self.runner.module
        layer: Any = module.get_input_embeddings()
        device = "cpu" if layer.weight.is_meta else layer.weight.device
        # A model may have more logits than embeddings.
        vectors: Tensor = layer(tokens.clamp(max=len(layer.weight) - 1).to(device))
        return vectors.detach().float().cpu()

    def logits_processor(
        self, request: Request, attention_mask: Tensor
    ) -> Callable[[Tensor, Tensor], Tensor]:
        from daemon_eval_plugins.backends.transformers.processor import RequestProcessor

        if request.prompt_bias:
            raise UserError("generate() cannot be given a bias that depends on the prompt's text.")
        return RequestProcessor(self.model, request, attention_mask)

    def last_states(self, texts: Sequence[str], max_tokens: int) -> NDArray[Any]:
        return self._states.last(texts, max_tokens)

    def mean_states(self, texts: Sequence[str], max_tokens: int) -> NDArray[Any]:
        return self._states.mean(texts, max_tokens)

    @cached_property
    def _states(self) -> StateReader:
        from daemon_eval_plugins.backends.transformers.states import StateReader

        return StateReader(self.runner)

    def _batch_size(self, prompt_ids: Sequence[Sequence[int]], request: Request) -> int:
        if self.batch_size:
            return self.batch_size
        longest = max(map(len, prompt_ids))
        return self.runner.rows_that_fit(longest, request.max_new_tokens, request.count)

    def _check_fits(self, prompt: str, prompt_tokens: int, new_tokens: int) -> None:
        limit = self.model.context_length
        if limit and prompt_tokens + new_tokens > limit:
            raise UserError(
                f"{self.model.name} has a context of {limit} tokens, but the prompt "
                f"{excerpt(prompt)} takes {prompt_tokens} and {new_tokens} more are "
                "asked for. Lower --max-new-tokens or --prompt-tokens, or shorten the prompt."
            )


def _machine_fingerprint() -> list[object]:
    """List what decides which devices torch finds. Hardware changes only with a restart."""
    from importlib.metadata import version

    import psutil

    gpus = [os.environ.get("CUDA_VISIBLE_DEVICES"), sorted(map(str, Path("/dev").glob("nvidia*")))]
    return [platform.node(), psutil.boot_time(), gpus, version("torch"), version("transformers")]


@hookimpl
def register_backends(register: Register) -> None:
    register("transformers", Transformers)
