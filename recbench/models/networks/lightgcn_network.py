"""LightGCN's embeddings, and their way along the graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recbench.models.networks.own_products import weighted_sums
from recbench.predictors.network_batch import Batch


class GraphNetwork(nn.Module):
    """A vector for each user and then for each item: the mean of Â⁰E, Â¹E, …, one for each layer.

    Â is the adjacency matrix, with each edge divided by the root of both of its ends' degrees.
    """

    def __init__(self, pairs: sparse.csr_array, rank: int, layers: int, unit_length: bool) -> None:
        super().__init__()
        self.layers, self.unit_length = layers, unit_length
        graph = sparse.block_array([[None, pairs], [pairs.T, None]], format="csr")
        scale = sparse.diags_array(np.maximum(graph.sum(axis=1), 1) ** -0.5)
        graph = scale @ graph @ scale
        graph.sort_indices()
        self.embeddings = nn.Parameter(0.1 * torch.randn(graph.shape[0], rank))
        for name in ("indptr", "indices", "data"):
            self.register_buffer(name, torch.from_numpy(getattr(graph, name)), persistent=False)

    def forward(self) -> Tensor:
        vectors = _Symmetric.apply(self.embeddings, self._mean_of_layers)
        return functional.normalize(vectors, dim=1) if self.unit_length else vectors

    def penalty(self, batch: Batch) -> Tensor:
        """Over the batch's rows, ½‖embedding‖² of the user, of the item and of the mean item."""
        n_users = len(self.embeddings) - batch.n_items
        times = self.embeddings.new_zeros(len(self.embeddings))
        times[batch.users] = batch.lengths.to(times)
        times[n_users:] = batch.items.bincount(minlength=batch.n_items)
        times[n_users:] += len(batch.items) / batch.n_items
        return times @ torch.linalg.vecdot(self.embeddings, self.embeddings) / 2

    def _mean_of_layers(self, vectors: Tensor) -> Tensor:
        total = vectors
        for _ in range(self.layers):  # Horner's rule
            total = weighted_sums(total, self.indices, self.indptr[:-1], self.data).add_(vectors)
        return total / (self.layers + 1)


class _Symmetric(torch.autograd.Function):
    """A symmetric linear map is its own backward pass, so no layer has to be kept for it."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, linear_map: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.linear_map = linear_map
        return linear_map(vectors.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.linear_map(gradient.contiguous()), None
