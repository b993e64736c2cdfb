"""Losses on the next item. A batch shares its negatives, so their scores are one matrix product."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from recbench.models.networks.sequence_batches import NextItemBatch


def next_item_loss(network: Any, batch: NextItemBatch, loss: str) -> Tensor:
    """The mean loss of predicting the batch's targets."""
    # Each look-up makes a gradient as large as the whole table, so there is only one.
    wanted = batch.sequences.items, batch.targets, batch.negatives
    numbers = torch.from_numpy(np.concatenate(wanted)).to(batch.device)
    inputs, targets, others = network.items.index_select(0, numbers).split(list(map(len, wanted)))
    states = network.encoder(inputs, batch.sequences.lengths)
    positives, weights = (states * targets).sum(1), states.new_tensor(batch.weights)
    skipped = torch.from_numpy(batch.skipped).to(batch.device)
    if loss == "softmax":
        return _Softmax.apply(positives, states, others, weights, skipped)
    # The paper draws one negative for each event. This is the mean over all that it might draw.
    shares = torch.nn.functional.normalize(weights * ~skipped, p=1)
    return (softplus(-positives) + (shares * softplus(states @ others.T)).sum(1)).mean()


class _Softmax(torch.autograd.Function):
    """The mean cross-entropy. It works in one table of scores, in half of autograd's time."""

    @staticmethod
    def forward(
        ctx: Any,
        positives: Tensor,
        states: Tensor,
        others: Tensor,
        weights: Tensor,
        skipped: Tensor,
    ) -> Tensor:
        scores = torch.addmm(weights.log(), states, others.T).masked_fill_(skipped, -torch.inf)
        top = torch.maximum(scores.amax(1), positives)
        totals = scores.sub_(top[:, None]).exp_().sum(1) + (positives - top).exp()
        losses = totals.log() + top - positives
        ctx.save_for_backward(states, others, scores, totals, losses)
        return losses.mean()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, others, powers, totals, losses = ctx.saved_tensors
        each = gradient / len(states)
        scale = (each / totals)[:, None]
        of_positives = each * torch.expm1(-losses)
        return of_positives, scale * (powers @ others), powers.T @ (scale * states), None, None
