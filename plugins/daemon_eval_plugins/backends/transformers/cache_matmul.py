"""A step multiplies by the keys and values that each row has cached so far.

With one query for each head these are thousands of tiny products, which a CPU's batched kernel
runs one by one. As sparse lookups in one table they take half the time.

Queries have the shape [rows, heads, group, size], and keys and values [rows, heads, capacity,
size]. Only the first `used` of the `capacity` positions are filled.
"""

import warnings
from functools import lru_cache

import torch
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore"):  # torch warns, once, that this layout is in beta.
    torch.zeros(1, 1, device="cpu").to_sparse_csr()


def attention_scores(queries: Tensor, keys: Tensor, used: int) -> Tensor:
    """Multiply the queries by the cached keys, which gives [rows, heads, group, used]."""
    if not _suits_lookups(queries):
        return (keys[:, :, :used] @ queries.mT).mT  # This order is faster on a CPU.
    mask = _sparsity_pattern(keys.shape[:3], used)
    scores: Tensor = torch.sparse.sampled_addmm(mask, queries.flatten(0, 2), keys.flatten(0, 2).T)
    return scores.values().view(*queries.shape[:3], used)


def weighted_values(weights: Tensor, values: Tensor) -> Tensor:
    """Sum the cached values by these weights, which gives [rows, heads, group, size]."""
    used = weights.shape[-1]
    if not _suits_lookups(weights):
        return weights @ values[:, :, :used]
    indices = _sparsity_pattern(values.shape[:3], used).col_indices().view(-1, used)
    sums = nn.functional.embedding_bag(
        indices, values.flatten(0, 2), mode="sum", per_sample_weights=weights.reshape(-1, used)
    )
    return sums.view(*weights.shape[:3], -1)


def _suits_lookups(grouped: Tensor) -> bool:
    return grouped.is_cpu and grouped.dtype == torch.float32 and grouped.shape[2] == 1


@lru_cache(maxsize=1)  # All the layers of a step share one pattern.
def _sparsity_pattern(shape: torch.Size, used: int) -> Tensor:
    """Return sparse zeros at the positions in the table that each head of each row has filled."""
    heads, capacity = shape[0] * shape[1], shape[2]
    starts = torch.arange(heads + 1, device="cpu")
    indices = (starts[:-1, None] * capacity + torch.arange(used, device="cpu")).flatten()
    zeros = torch.zeros_like(indices, dtype=torch.float32)
    return torch.sparse_csr_tensor(
        starts * used, indices, zeros, (heads, heads * capacity), check_invariants=False
    )
