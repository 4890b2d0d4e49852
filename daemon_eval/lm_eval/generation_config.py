"""Keeping a checkpoint's own generation config out of our tasks, on lm-eval's `hf` model.

A task's arguments go to every kind of model, and vLLM and SGLang refuse those that they don't
know. So the ones that only transformers has are added inside the `hf` model.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, wraps
from typing import Any

from lm_eval.api.instance import Instance

# These are transformers' settings that change which token is drawn, with the value that is off.
NEUTRAL = {
    **dict.fromkeys(("top_p", "typical_p", "repetition_penalty"), 1.0),
    **dict.fromkeys(("encoder_repetition_penalty", "guidance_scale"), 1.0),
    **dict.fromkeys(("min_p", "epsilon_cutoff", "eta_cutoff"), 0.0),
    **dict.fromkeys(("top_k", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("min_length", "min_new_tokens"), 0),
    **dict.fromkeys(("num_beams", "num_beam_groups", "num_return_sequences"), 1),
    **dict.fromkeys(("top_h", "penalty_alpha", "dola_layers", "watermarking_config")),
    **dict.fromkeys(("bad_words_ids", "force_words_ids", "sequence_bias", "suppress_tokens")),
    **dict.fromkeys(("begin_suppress_tokens", "forced_eos_token_id", "stop_strings")),
    **dict.fromkeys(("exponential_decay_length_penalty", "max_time")),
}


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
