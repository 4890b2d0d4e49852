"""What a checkpoint's generation config asks of transformers' `generate()`."""

from collections.abc import Mapping
from typing import Any

# These are transformers' settings that change which token is drawn, with the value that is off.
NEUTRAL: Mapping[str, Any] = {
    **dict.fromkeys(("top_p", "typical_p", "repetition_penalty"), 1.0),
    **dict.fromkeys(("encoder_repetition_penalty", "guidance_scale"), 1.0),
    **dict.fromkeys(("min_p", "epsilon_cutoff", "eta_cutoff"), 0.0),
    **dict.fromkeys(("top_k", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("min_length", "min_new_tokens"), 0),
    **dict.fromkeys(("num_beams", "num_beam_groups"), 1),
    **dict.fromkeys(("top_h", "penalty_alpha", "dola_layers", "watermarking_config")),
    **dict.fromkeys(("bad_words_ids", "force_words_ids", "sequence_bias", "suppress_tokens")),
    **dict.fromkeys(("begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id")),
    **dict.fromkeys(("exponential_decay_length_penalty", "stop_strings")),
    "token_healing": False,
}
_IMPLICIT = {"do_sample": False, "temperature": 1.0, "top_k": 50}


def settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `do_sample`, `temperature`, and the settings that are on, with implicit defaults."""
    given = _IMPLICIT | {name: x for name, x in config.items() if x not in (None, [])}
    active = {name: given[name] for name, off in NEUTRAL.items() if given.get(name, off) != off}
    return {"do_sample": given["do_sample"], "temperature": given["temperature"], **active}
