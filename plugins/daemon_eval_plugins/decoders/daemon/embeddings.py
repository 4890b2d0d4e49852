"""A model's token embeddings are reduced to their principal axes, which is quicker to work with."""

from typing import TYPE_CHECKING

from daemon_eval import Context, Tables

if TYPE_CHECKING:
    from torch import Tensor

_AXES = 128
_TOKENS_AT_ONCE = 16_384


def principal_axes(context: Context) -> Tables:
    """Return the embeddings' mean, and the axes along which each has unit variance."""
    import torch

    def compute() -> Tables:
        tokens = _vocabulary(context)
        sample = context.backend.embeddings(tokens[:: 1 + len(tokens) // _TOKENS_AT_ONCE])
        variances, axes = torch.linalg.eigh(sample.T.cov())
        variances = variances[-_AXES:].clamp(min=1e-6 * variances[-1])
        return {"mean": sample.mean(0), "axes": axes[:, -_AXES:] / variances.sqrt()}

    return context.shared((principal_axes, context.model), compute)


def projected(saved: Tables, context: Context) -> Tensor:
    """Return every token's embedding on the saved `principal_axes`, as [vocabulary, axes]."""
    import torch

    parts = map(context.backend.embeddings, _vocabulary(context).split(_TOKENS_AT_ONCE))
    return torch.cat([(part - saved["mean"]) @ saved["axes"] for part in parts])


def _vocabulary(context: Context) -> Tensor:
    import torch

    return torch.arange(context.model.config.get_text_config().vocab_size)
