"""A variational autoencoder with a multinomial likelihood.

Liang, Krishnan, Hoffman and Jebara, "Variational autoencoders for collaborative filtering",
WWW 2018.
"""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.model import Context
from recbench.models.networks.torch_model import TorchModel
from recbench.predictors.network_autoencoder import AutoencoderPredictor
from recbench.predictors.network_batch import Batch

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from torch.optim import Optimizer

_BATCHES = 16  # in an epoch, by default
_LEAST_BATCH, _MOST_BATCH = 32, 4096
_GROUP = 128  # users who share their negatives
_INNER_RATE = 0.1  # every user moves the inner layers, and only a few move an item's vector


class MultVAE(TorchModel):
    """A variational autoencoder of each user's items, with a multinomial likelihood.

    This is Mult-VAE (Liang et al., WWW 2018).
    The layers are items → `hidden` → `latent` → `hidden` → items, with tanh on the hidden ones.
    A user is scored from the mean of their code, so a new user needs no training.
    """

    hidden: int = Field(256, ge=1, le=MAX_RANK)
    """The width of the encoder's and the decoder's hidden layer. The paper has 600."""
    latent: int = Field(128, ge=1, le=MAX_RANK)
    """The width of a user's code. The paper has 200."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The share of a user's items that the encoder does not see in a training step."""
    kl_weight: float = Field(0.5, ge=0, allow_inf_nan=False)
    """The weight that the KL divergence reaches: the paper's β."""
    anneal_steps: int = Field(100, ge=1)
    """The batches over which that weight rises from 0."""
    negatives: int = Field(1024, ge=1)
    """About how many items estimate the softmax's denominator. With all items it is exact."""
    learning_rate: float = Field(0.01, gt=0, allow_inf_nan=False)
    """Adam's step size for the items' vectors. The inner layers take a tenth of it."""
    batch_size: int | None = Field(None, ge=1)  # type: ignore[assignment]
    """Users in one batch. By default a sixteenth of them, but from 32 to 4,096."""
    averaging: float = Field(0.15, ge=0, le=1)
    """Score with a moving average of the weights that spans this share of the steps so far."""

    requires: ClassVar[tuple[str, ...]] = ("torch",)
    # Ranking all items for the validation score takes as long as several epochs.
    default_stop: ClassVar[dict[str, Any]] = TorchModel.default_stop | {"every": 5, "patience": 2}
    search_space: ClassVar[dict[str, Any]] = {
        "hidden": [128, 256, 600],
        "dropout": {"low": 0.1, "high": 0.8},
        "kl_weight": {"low": 0.05, "high": 1.5, "log": True},
        "learning_rate": {"low": 0.002, "high": 0.03, "log": True},
    }

    def resolved(self, train: Training) -> dict[str, Any]:
        share = -(-np.count_nonzero(train.user_counts) // _BATCHES)
        return {"batch_size": self.batch_size or int(np.clip(share, _LEAST_BATCH, _MOST_BATCH))}

    def build(self, train: Training) -> "Module":
        import torch
        from torch import nn

        network, shapes = nn.Module(), self._shapes(train)
        weights = [nn.init.xavier_uniform_(torch.empty(shape)) for shape in shapes]
        biases = [torch.zeros(width) for _, width in shapes[:3]]
        # It starts as the order of popularity, which would take its first epochs to learn.
        biases.append(torch.from_numpy(np.log1p(train.item_counts, dtype=np.float32)))
        network.weights, network.biases = nn.ParameterList(weights), nn.ParameterList(biases)
        network.register_buffer("chances", torch.from_numpy(self._chances(train)))
        return network

    def batch_loss(self, network: "Module", batch: Batch) -> "Tensor":
        import torch
        from torch.nn.functional import dropout, embedding_bag

        weights, biases = network.weights, network.biases
        inputs = dropout(batch.lengths.to(weights[0].dtype).rsqrt()[batch.rows], self.dropout)
        sums = embedding_bag(
            batch.items, weights[0], batch.starts, mode="sum", per_sample_weights=inputs
        )
        mean, log_variance = ((sums + biases[0]).tanh() @ weights[1] + biases[1]).chunk(2, dim=1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        decoded = (code @ weights[2] + biases[2]).tanh()
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        beta = self.kl_weight * min(1, batch.step / self.anneal_steps)
        return (beta * divergence - _log_likelihood(network, decoded, batch)) / len(batch)

    def optimizer(self, network: "Module") -> "Optimizer":
        import torch

        weights, biases, rate = network.weights, network.biases, self.learning_rate
        of_items = {"params": [weights[0], weights[3], biases[3]]}
        inner = {"params": [*weights[1:3], *biases[:3]], "lr": _INNER_RATE * rate}
        return torch.optim.Adam([of_items, inner], lr=rate, fused=True)

    def predictor(
        self, network: "Module", train: Training, context: Context
    ) -> AutoencoderPredictor:
        weights = [weight.numpy(force=True) for weight in network.weights]
        biases = [bias.numpy(force=True) for bias in network.biases]
        weights[1], biases[1] = weights[1][:, : self.latent].copy(), biases[1][: self.latent]
        return AutoencoderPredictor(train.shared_matrix(), tuple(weights), tuple(biases))

    def sizes(self, train: Training) -> tuple[int, int]:
        n_items, rows = train.shape[1], min(self.resolved(train)["batch_size"], train.shape[0])
        weights = sum(a * b for a, b in self._shapes(train)) + 2 * (self.hidden + self.latent)
        drawn, groups = min(self.negatives, n_items), -(-rows // _GROUP)
        pairs = rows * len(train.rows) // train.shape[0]
        step = rows * (drawn + 8 * (self.hidden + self.latent)) + 20 * pairs
        return weights + n_items, step + groups * (3 * drawn * self.hidden + 2 * n_items)

    def _shapes(self, train: Training) -> list[tuple[int, int]]:
        """Of the four layers' weights. The first and the last have a row for each item."""
        of_items = train.shape[1], self.hidden
        return [of_items, (self.hidden, 2 * self.latent), (self.latent, self.hidden), of_items]

    def _chances(self, train: Training) -> np.ndarray:
        """Each item's chance to be among a group's negatives."""
        if self.negatives >= train.shape[1]:
            return np.ones(train.shape[1], np.float32)
        shares = np.sqrt(train.item_counts + 1.0)
        return np.minimum(1, self.negatives * shares / shares.sum(), dtype=np.float32)


def _log_likelihood(network: "Module", decoded: "Tensor", batch: Batch) -> "Tensor":
    """The softmax's denominator is exact over a user's own items, and estimated over the rest."""
    from recbench.models.networks.own_products import OwnProducts

    own = OwnProducts.apply(decoded, network.weights[3], batch) + network.biases[3][batch.items]
    rest = _log_sum_of_others(network, decoded, batch)
    largest = rest.detach().scatter_reduce(0, batch.rows, own.detach(), "amax")
    sums = (rest - largest).exp().index_add(0, batch.rows, (own - largest[batch.rows]).exp())
    return own.sum() - (batch.lengths * (sums.log() + largest)).sum()


def _log_sum_of_others(network: "Module", decoded: "Tensor", batch: Batch) -> "Tensor":
    """Each group of users draws its own items, so that most items have a gradient in each step."""
    import torch
    from torch.nn.functional import embedding

    groups, chances, starts = decoded.split(_GROUP), network.chances, batch.sequences.starts
    is_drawn = torch.rand(len(groups), len(chances), device=batch.device) < chances
    drawn, counts = is_drawn.nonzero()[:, 1], is_drawn.sum(1).tolist()
    vectors = embedding(drawn, network.weights[3], sparse=True).split(counts)
    # A drawn item stands for 1 / chance items.
    offsets = (network.biases[3] - chances.log())[drawn].split(counts)
    sums = []
    for group, users in enumerate(groups):
        scores = torch.addmm(offsets[group], users, vectors[group].T)
        pairs = slice(starts[group * _GROUP], starts[group * _GROUP + len(users)])
        rows, items = batch.rows[pairs] % _GROUP, batch.items[pairs]
        is_own, columns = is_drawn[group, items], is_drawn[group].cumsum(0) - 1
        with torch.no_grad():  # what has no share of the sum gets no gradient anyway
            scores[rows[is_own], columns[items[is_own]]] = -1e9
        sums.append(scores.logsumexp(1))
    return torch.cat(sums)
