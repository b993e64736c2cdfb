"""Each row's vector times those of its own items, without a copy of a vector for each pair."""

from typing import Any

import torch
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
            sums = _sums(table.detach(), batch.items, batch.starts, weights)
        return torch.autograd.grad(sums, weights, vectors)[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (vectors, table), batch = map(Tensor.detach, ctx.saved_tensors), ctx.batch
        items, order = batch.items.sort(stable=True)
        starts = torch.searchsorted(items, torch.arange(len(table), device=items.device))
        return (
            _sums(table, batch.items, batch.starts, gradient),
            _sums(vectors, batch.rows[order], starts, gradient[order]),
            None,
        )


def _sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)
