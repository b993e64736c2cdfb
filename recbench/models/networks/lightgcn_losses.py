"""Losses that compare each user's items with negatives which a group of users shares.

A group's scores are one matrix product. Their gradient is taken at once, while they are still in
the processor's cache, so a batch of any size holds only one group's scores.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recbench.common.bands import slices
from recbench.models.networks.own_products import OwnProducts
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


def sampled_loss(vectors: Tensor, batch: Batch, negatives: int, term: Term) -> Tensor:
    """The sum of `term` over a batch's rows, from the vectors of all users and then all items."""
    users, items = vectors.split([len(vectors) - batch.n_items, batch.n_items])
    users = users.index_select(0, batch.users)
    positive = OwnProducts.apply(users, items, batch)
    return _ByGroups.apply(positive, users, items, batch, min(negatives, batch.n_items), term)


class _ByGroups(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        positive: Tensor,
        users: Tensor,
        items: Tensor,
        batch: Batch,
        width: int,
        term: Term,
    ) -> Tensor:
        ctx.gradients = by_positive, by_user, by_item = [
            torch.zeros_like(one) for one in (positive, users, items)
        ]
        # Groups take turns along one shuffle, so that all items are drawn equally often.
        groups, n_items = list(slices(len(batch), GROUP)), batch.n_items
        shuffle = torch.randperm(n_items, device=batch.device)
        draws = shuffle[torch.arange(len(groups) * width, device=batch.device) % n_items]
        own_column = (shuffle.argsort()[batch.items] - batch.rows // GROUP * width) % n_items
        loss = positive.new_zeros(())
        for group, drawn in zip(groups, draws.split(width), strict=True):
            rows = slice(*batch.sequences.starts[[group.start, group.stop]])
            others = items.index_select(0, drawn)
            negative = users[group] @ others.T
            own = (own_column[rows] < width).nonzero()[:, 0] + rows.start
            negative[batch.rows[own] - group.start, own_column[own]] = -torch.inf
            part, by_positive[rows], slope = term(positive[rows], negative, batch.lengths[group])
            loss += part
            by_user[group] = slope @ others
            by_item.index_add_(0, drawn, slope.T @ users[group])
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient.mul_(scale) for gradient in ctx.gradients), None, None, None
