"""The `transformers` backend. Torch is imported only once there is work to do."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge

from daemon_eval import (
    Ability,
    Backend,
    Context,
    Continuation,
    Likelihood,
    Prompt,
    Register,
    Request,
    Stepper,
    Tokenizer,
    UserError,
    excerpt,
    hookimpl,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from daemon_eval_plugins.backends.transformers.network import Network
    from daemon_eval_plugins.backends.transformers.precision import Placement


@dataclass
class Transformers(Backend):
    """Any Hugging Face causal language model, on the CPU or CUDA."""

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
    def placement(self) -> "Placement":
        from daemon_eval_plugins.backends.transformers.device_map import DeviceMap
        from daemon_eval_plugins.backends.transformers.precision import Placement

        layout = DeviceMap(self.device_map, self.gpu_gib, self.cpu_gib) if self.device_map else None
        return Placement.choose(self.model, self.device, self.dtype, layout)

    @cached_property
    def network(self) -> "Network":
        from daemon_eval_plugins.backends.transformers.network import Network

        with self.model.loading():
            return Network(self.model, self.placement)

    @property
    def abilities(self) -> set[Ability]:
        return super().abilities | {"processors", "states", "bias", "prompt_bias", "sentence_end"}

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.tokenizer

    def depends_on(self, context: Context) -> Mapping[str, object]:
        def placed() -> dict[str, str]:
            with self.model.loading():
                return {"device": self.placement.device.type, "dtype": self.placement.precision}

        def remembered() -> Mapping[str, str]:
            """Choosing imports torch, which takes longer than all the rest of a finished run."""
            facts = [self.identity.spec, self.identity.source(), self.model.revision, _machine()]
            found: Mapping[str, str] = context.stored("placement", facts, placed)
            return found

        if context.folder and self.model.loaded is None:
            place = context.shared((Transformers, self.model, self.identity.spec), remembered)
        else:
            place = placed()
        return {"model": self.model.name, "revision": self.model.revision, **place}

    def check_length(self, prompts: Sequence[str], request: Request) -> None:
        self._encode(prompts, request)

    def batch_rows(self, prompts: Sequence[str], request: Request) -> int:
        return self._rows(self._encode(prompts, request), request)

    def sample(self, prompts: Sequence[Prompt], request: Request) -> list[list[Continuation]]:
        from daemon_eval_plugins.backends.transformers.sampling import sample

        if not prompts:
            return []
        ids = self._encode([prompt.text for prompt in prompts], request)
        return sample(self.network, prompts, ids, request, self._rows(ids, request))

    def score(
        self,
        prompts: Sequence[str],
        texts: Sequence[str | Sequence[int]],
        request: Request,
        under: Sequence[Request] = (),
    ) -> list[Likelihood]:
        from daemon_eval_plugins.backends.transformers.scoring import score

        return score(self.network, prompts, texts, request, under)

    def start(self, prompts: Sequence[Prompt], request: Request) -> Stepper:
        ids = [prompt.token_ids or self._encode([prompt.text], request)[0] for prompt in prompts]
        for prompt, own in zip(prompts, ids, strict=True):
            self._check_room(prompt.text, own, request)
        return self.network.start(ids, request.count, request.max_new_tokens, request.states)

    def last_states(self, texts: Sequence[str], max_tokens: int) -> "NDArray[Any]":
        from daemon_eval_plugins.backends.transformers.scoring import last_states

        return last_states(self.network, texts, max_tokens)

    def _rows(self, prompt_ids: Sequence[Sequence[int]], request: Request) -> int:
        if self.batch_size:
            return self.batch_size
        longest = max(map(len, prompt_ids))
        return self.network.rows_that_fit(longest, request.max_new_tokens, request.count)

    def _encode(self, prompts: Sequence[str], request: Request) -> list[list[int]]:
        encoded = [self.tokenizer.encode_prompt(p, request) for p in prompts]
        for prompt, ids in zip(prompts, encoded, strict=True):
            self._check_room(prompt, ids, request)
        return encoded

    def _check_room(self, prompt: str, ids: Sequence[int], request: Request) -> None:
        limit = self.model.context_length
        if limit and len(ids) + request.max_new_tokens > limit:
            raise UserError(
                f"{self.model.name} has a context of {limit} tokens, but the prompt "
                f"{excerpt(prompt)} takes {len(ids)} and {request.max_new_tokens} more are "
                "asked for. Lower --max-new-tokens or --prompt-tokens, or shorten the prompt."
            )


def _machine() -> list[object]:
    """What decides which devices torch finds. Hardware changes only with a restart."""
    from importlib.metadata import version

    import psutil

    gpus = [os.environ.get("CUDA_VISIBLE_DEVICES"), sorted(map(str, Path("/dev").glob("nvidia*")))]
    return [platform.node(), psutil.boot_time(), gpus, version("torch"), version("transformers")]


@hookimpl
def register_backends(register: Register) -> None:
    register("transformers", Transformers)
