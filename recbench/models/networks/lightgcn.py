"""LightGCN, and matrix factorisation as its case with no layers.

He, Deng, Wang, Li, Zhang and Wang, "LightGCN: Simplifying and powering graph convolution network
for recommendation", SIGIR 2020. The softmax loss is that of Wu, Chen, Wu, Shi, Zhang and Wang,
"BSL: Understanding and improving softmax loss for recommendation", ICDE 2024.
"""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.model import Context
from recbench.models.networks.torch_model import TorchModel
from recbench.predictors.network_batch import Batch
from recbench.predictors.pooled import PooledPredictor

if TYPE_CHECKING:
    from torch import Tensor

    from recbench.models.networks.lightgcn_network import GraphNetwork


class LightGCN(TorchModel):
    """Embeddings that are averaged over their neighbours in the graph of users and items.

    This is LightGCN (He et al., SIGIR 2020).
    """

    rank: int = Field(64, ge=1, le=MAX_RANK)
    """The length of an embedding."""
    layers: int = Field(3, ge=0, le=16)
    """How many times the embeddings are passed along the graph. 0 is matrix factorisation."""
    loss: Literal["bpr", "softmax"] = "bpr"
    """`bpr` compares two items by inner products, and `softmax` one with many by cosines."""
    reg: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The penalty on ½‖embedding‖², for each training row's user, its item and one other item.

    By default 1 / (√(users + items)·(`layers` + 1)²).
    """
    temperature: float = Field(0.15, gt=0, allow_inf_nan=False)
    """Under `softmax`, what the cosines are divided by."""
    negative_weight: float = Field(1.0, gt=0, allow_inf_nan=False)
    """Under `softmax`, the factor on the negatives' term."""
    negatives: int = Field(256, ge=1)
    """Items that are drawn against each user in one step."""
    learning_rate: float = Field(0.02, gt=0, allow_inf_nan=False)
    """Adam's step size is `layers` + 1 times this, since the mean of the layers divides by that."""
    batch_size: int = Field(32768, ge=1)
    """Users in one step. Each step passes over the whole graph, so few large ones are cheapest."""
    averaging: float = Field(0.1, ge=0, le=1)
    """Score with a moving average of the weights that spans this share of the steps so far."""

    requires: ClassVar[tuple[str, ...]] = ("torch",)
    default_stop: ClassVar[dict[str, Any]] = TorchModel.default_stop | {
        "max_steps": 1000,
        "every": 20,
        "patience": 3,
    }
    search_space: ClassVar[dict[str, Any]] = {
        "layers": [0, 1, 2, 3, 4],
        "loss": ["bpr", "softmax"],
        "reg": {"low": 1e-5, "high": 3e-2, "log": True},
        "temperature": {"low": 0.05, "high": 0.5, "log": True},
    }

    def build(self, train: Training) -> "GraphNetwork":
        from recbench.models.networks.lightgcn_network import GraphNetwork

        return GraphNetwork(train.matrix(), self.rank, self.layers, self.loss == "softmax")

    def optimizer(self, network: "GraphNetwork") -> Any:
        import torch

        # A mean over all rows has gradients so small that Adam's usual `eps` would damp them.
        options = {"betas": (0.9, 0.99), "eps": 1e-12, "fused": True}
        rate = (self.layers + 1) * self.learning_rate
        return torch.optim.Adam(network.parameters(), rate, **options)

    def batch_loss(self, network: "GraphNetwork", batch: Batch) -> "Tensor":
        from recbench.models.networks import lightgcn_losses as losses

        term: losses.Term = losses.bpr
        if self.loss == "softmax":
            term = losses.softmax(self.temperature, self.negative_weight)
        total = losses.sampled_loss(network(), batch, self.negatives, term)
        penalty = self._reg(len(network.embeddings)) * network.penalty(batch)
        return (total + penalty) / len(batch.items)

    def predictor(self, network: "GraphNetwork", train: Training, context: Context) -> Any:
        vectors, n_users = network().cpu().numpy(), train.shape[0]
        return PooledPredictor.of(vectors[:n_users], vectors[n_users:], train.shared_matrix())

    def resolved(self, train: Training) -> dict[str, Any]:
        return {"reg": self._reg(sum(train.shape))}

    def _reg(self, nodes: int) -> float:
        return nodes**-0.5 / (self.layers + 1) ** 2 if self.reg is None else self.reg

    def sizes(self, train: Training) -> tuple[int, int]:
        weights = sum(train.shape) * self.rank
        return weights, 4 * weights + 24 * len(train.rows) + 2048 * self.negatives
