"""Losses that compare each user's items with negatives which a group of users shares.

A group's scores are one matrix product. Their gradient is taken at once, while they are still in
the processor's cache, so a batch of any size holds only one group's scores.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from recbench.common.bands import slices
from recbench.models.networks.lightgcn_network import weighted_sums
from recbench.predictors.network_batch import Batch

GROUP = 256  # users who share their negatives

# Takes the scores of a group's training rows, the users' scores of the negatives (-inf for a user's
# own item), and how many rows each user has. Gives the sum of the rows' losses, and its slopes.
Term = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]


def bpr(positive: Tensor, negative: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """log(1 + exp(negative − positive)). A user's negatives are dealt out evenly to their rows."""
    width = negative.shape[1]
    places = torch.arange(width, device=lengths.device) + torch.rand_like(negative[:, :1])
    partner = (places * (lengths / width)[:, None]).long().clamp_(max=lengths[:, None] - 1)
    partner = partner.add_((lengths.cumsum(0) - lengths)[:, None]).view(-1)
    weight = lengths / (width - negative.isneginf().sum(1)).clamp_(min=1)
    margin = negative.sub_(positive.index_select(0, partner).view_as(negative))
    loss = functional.softplus(margin).sum(1) @ weight
    slope = margin.sigmoid_().mul_(weight[:, None])
    return loss, -torch.zeros_like(positive).index_add_(0, partner, slope.view(-1)), slope


def softmax(temperature: float, negative_weight: float) -> Term:
    """negative_weight·log Σ exp(negative / temperature) − positive / temperature."""

    def term(positive: Tensor, negative: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shares = negative.div_(temperature).softmax(1)
        log_sum = negative.amax(1) - shares.amax(1).log()
        # A user who has every one of the negatives has no such term.
        weight = negative_weight * lengths.to(negative)
        loss = log_sum.nan_to_num(0) @ weight - positive.sum() / temperature
        slope = shares.nan_to_num_(0).mul_(weight[:, None] / temperature)
        return loss, torch.full_like(positive, -1 / temperature), slope

    return term


class SampledLoss(torch.autograd.Function):
    """The sum of a `Term` over a batch's rows, from the vectors of all users and then all items."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, batch: Batch, negatives: int, term: Term) -> Tensor:
        vectors, n_items, device = vectors.detach(), batch.n_items, vectors.device
        users, items = vectors.index_select(0, batch.users), vectors[-n_items:]
        positive = _row_products(batch, users, items)
        by_positive, by_user = torch.empty_like(positive), torch.empty_like(users)
        context.gradient = gradient = torch.zeros_like(vectors)
        by_item, loss = gradient[-n_items:], vectors.new_zeros(())

        # Groups take turns along one shuffle, so that all items are drawn equally often.
        groups, width = list(slices(len(batch), GROUP)), min(negatives, n_items)
        shuffle = torch.randperm(n_items, device=device)
        draws = shuffle[torch.arange(len(groups) * width, device=device) % n_items].split(width)
        own_column = (shuffle.argsort()[batch.items] - batch.rows // GROUP * width) % n_items
        for group, drawn in zip(groups, draws, strict=True):
            rows = slice(*batch.sequences.starts[[group.start, group.stop]])
            others = items.index_select(0, drawn)
            negative = users[group] @ others.T
            own = (own_column[rows] < width).nonzero()[:, 0] + rows.start
            negative[batch.rows[own] - group.start, own_column[own]] = -torch.inf
            part, by_positive[rows], slope = term(positive[rows], negative, batch.lengths[group])
            loss += part
            by_user[group] = slope @ others
            by_item.index_add_(0, drawn, slope.T @ users[group])

        by_user += weighted_sums(batch.items, batch.starts, by_positive, items)
        gradient.index_copy_(0, batch.users, by_user)
        order, starts = _by_item(batch)
        by_item += weighted_sums(batch.rows[order], starts, by_positive[order], users)
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor, None, None, None]:
        return context.gradient.mul_(scale), None, None, None


def _row_products(batch: Batch, users: Tensor, items: Tensor) -> Tensor:
    """user·item for each training row, as a gradient, which copies no vector for any row."""
    with torch.enable_grad():
        ones = users.new_ones(len(batch.items), requires_grad=True)
        sums = weighted_sums(batch.items, batch.starts, ones, items)
    return torch.autograd.grad(sums, ones, users)[0]


def _by_item(batch: Batch) -> tuple[Tensor, Tensor]:
    """The training rows in the order of their items, and where each item's rows begin."""
    rows = batch.sequences
    numbers = np.arange(len(rows.items)), rows.items, rows.starts
    columns = sparse.csr_array(numbers, shape=(len(rows), rows.n_items)).tocsc()
    order, starts = columns.data, columns.indptr[:-1].astype(np.int64)
    return torch.from_numpy(order).to(batch.device), torch.from_numpy(starts).to(batch.device)
