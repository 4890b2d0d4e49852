"""`generate_kwargs` makes transformers' own `generate()` sample as one of our decoders does."""

from typing import TYPE_CHECKING, Any, Unpack

from daemon_eval.api.decoder import is_one_request
from daemon_eval.api.generation_config import NEUTRAL
from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.fit_conditions import check_model
from daemon_eval.harness.loading import open_context
from daemon_eval.harness.settings import DEFAULTS, Settings, complete, refuse
from daemon_eval.util.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor


def generate_kwargs(
    decoder: Any, attention_mask: Tensor, **given: Unpack[Settings]
) -> dict[str, Any]:
    """Return the arguments with which transformers' `generate()` samples as a decoder does.

    `logits_processor` holds the decoder's rules. The other arguments turn sampling on, and turn off
    what `generate()` would add by itself, such as its top-k of 50 and the checkpoint's settings.

    Args:
        decoder: A sampler, as a SPEC, a logits processor, a `Sampler` or a one-candidate fit.
        attention_mask: The mask of the prompts that `generate()` will get, padded on the left. It
            tells the penalties which tokens are padding, and where the prompts end.
        **given: The `Settings` `model`, which is required, and `plugins`. A fit of `daemon` reads
            the model's embeddings, so give it as a loaded pair, or each call loads it again.

    Raises:
        UserError: The decoder is no sampler, as beam search is not.
    """
    from transformers import LogitsProcessorList

    refuse("generate_kwargs", given, DEFAULTS.keys() - {"model", "plugins"})
    if given.get("model") is None:
        raise UserError("Give model=, as an id, a folder or a (model, tokenizer) pair.")
    if getattr(attention_mask, "ndim", None) != 2:
        raise UserError("attention_mask must be a tensor of shape [prompts, tokens].")
    context = open_context(complete(given))
    run = DecoderRun.of(decoder, context)
    sampler = run.fitted_decoder(context)
    if run.needs_fit or not is_one_request(sampler):
        raise UserError(
            f"{run.name} does more than change each token's logits, so generate() cannot run it. "
            "Use daemon_eval.Generator."
        )
    if run.saved:
        check_model(run.saved, context)
    sampler.check(context)
    processor = context.backend.logits_processor(sampler.request(context), attention_mask)
    off = {name: NEUTRAL[name] for name in context.model.generation_settings if name in NEUTRAL}
    processors = LogitsProcessorList([processor])
    return {**off, "do_sample": True, "temperature": 1.0, "logits_processor": processors}
