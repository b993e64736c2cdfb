"""Each row's vector times those of its own items, without a copy of a vector for each pair."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from recbench.predictors.network_batch import Batch


class OwnProducts(torch.autograd.Function):
    """`apply(vectors, table, batch)` is `(vectors[batch.rows] * table[batch.items]).sum(1)`."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, table: Tensor, batch: Batch) -> Tensor:
        ctx.save_for_backward(vectors, table)
        ctx.batch = batch
        # They are the gradient of a bag's weights, for which every device has a fused kernel.
        with torch.enable_grad():
            weights = vectors.new_ones(len(batch.items), requires_grad=True)
            sums = weighted_sums(table.detach(), batch.items, batch.starts, weights)
        return torch.autograd.grad(sums, weights, vectors)[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (vectors, table), batch = map(Tensor.detach, ctx.saved_tensors), ctx.batch
        # SciPy's transpose orders the pairs by item much faster than a sort.
        own, shape = batch.sequences, (len(batch), len(table))
        by_item = sparse.csr_array(
            (np.arange(len(own.items)), own.items, own.starts), shape
        ).tocsc()
        order, rows, starts = (
            torch.from_numpy(numbers).to(table.device, torch.int64)
            for numbers in (by_item.data, by_item.indices, by_item.indptr[:-1])
        )
        return (
            weighted_sums(table, batch.items, batch.starts, gradient),
            weighted_sums(vectors, rows, starts, gradient[order]),
            None,
        )


def weighted_sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of each run of the table's `rows`. The runs begin at `starts`."""
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)
