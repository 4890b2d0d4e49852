"""A step's two products with the keys and values that each row has written so far.

With one query for each head they are thousands of tiny products, which a CPU's batched kernel runs
one by one. As lookups in one table they take half the time.
"""

import warnings
from functools import lru_cache

import torch
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore"):  # torch says, once, that this layout is in beta
    torch.zeros(1, 1, device="cpu").to_sparse_csr()


def with_keys(queries: Tensor, keys: Tensor, used: int) -> Tensor:
    """[rows, heads, group, size] and [rows, heads, room, size] to [rows, heads, group, used]."""
    if not _suits_lookups(queries):
        return (keys[:, :, :used] @ queries.mT).mT  # this way round is faster on a CPU
    wanted = _filled(keys.shape[:3], used)
    scores: Tensor = torch.sparse.sampled_addmm(wanted, queries.flatten(0, 2), keys.flatten(0, 2).T)
    return scores.values().view(*queries.shape[:3], used)


def with_values(weights: Tensor, values: Tensor) -> Tensor:
    """[rows, heads, group, used] and [rows, heads, room, size] to [rows, heads, group, size]."""
    used = weights.shape[-1]
    if not _suits_lookups(weights):
        return weights @ values[:, :, :used]
    places = _filled(values.shape[:3], used).col_indices().view(-1, used)
    sums = nn.functional.embedding_bag(
        places, values.flatten(0, 2), mode="sum", per_sample_weights=weights.reshape(-1, used)
    )
    return sums.view(*weights.shape[:3], -1)


def _suits_lookups(grouped: Tensor) -> bool:
    return grouped.is_cpu and grouped.dtype == torch.float32 and grouped.shape[2] == 1


@lru_cache(maxsize=1)  # a step's layers share it
def _filled(shape: torch.Size, used: int) -> Tensor:
    """Sparse zeros: for each head of each row, the places in the table that it has filled."""
    heads, room = shape[0] * shape[1], shape[2]
    starts = torch.arange(heads + 1, device="cpu")
    places = (starts[:-1, None] * room + torch.arange(used, device="cpu")).flatten()
    zeros = torch.zeros_like(places, dtype=torch.float32)
    return torch.sparse_csr_tensor(
        starts * used, places, zeros, (heads, heads * room), check_invariants=False
    )
