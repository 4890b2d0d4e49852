"""Keeping a checkpoint's own generation config out of our tasks, on lm-eval's `hf` model.

A task's arguments go to every kind of model, and vLLM and SGLang refuse those that they don't
know. So the ones that only transformers has are added inside the `hf` model.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, wraps
from typing import Any

from lm_eval.api.instance import Instance

from daemon_eval.api import generation_config

NEUTRAL = {**generation_config.NEUTRAL, "num_return_sequences": 1, "max_time": None}


@cache
def patch_hf_model() -> None:
    """Make `hf` turn off what its checkpoint sets, for the requests of our tasks alone."""
    from lm_eval.models.huggingface import HFLM

    generate = HFLM.generate_until

    @wraps(generate)
    def generate_until(self: Any, requests: Sequence[Instance], *args: Any, **options: Any) -> Any:
        config = getattr(self.model, "generation_config", None)
        return generate(
            self,
            [_without_checkpoint_settings(config, each) for each in requests],
            *args,
            **options,
        )

    HFLM.generate_until = generate_until


def _without_checkpoint_settings(config: object, request: Instance) -> Instance:
    """Add arguments that turn off what `config` sets, if the request is from one of our tasks."""
    if "daemon_eval" not in (request.doc or {}):
        return request
    prompt, arguments = request.args
    off = {name: x for name, x in NEUTRAL.items() if getattr(config, name, None) not in (None, x)}
    return replace(request, arguments=(prompt, off | arguments))
