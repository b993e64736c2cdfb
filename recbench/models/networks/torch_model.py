"""A model that is a PyTorch network."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.common.bands import slices
from recbench.data.dataset import Side
from recbench.data.sequences import Sequences
from recbench.data.training import Training
from recbench.models.model import Context, Model, Needs
from recbench.models.networks.epochs import Epochs
from recbench.models.networks.sizes import counted_sizes
from recbench.predictors.network import NetworkPredictor, as_sequences, dense_weights
from recbench.predictors.network_batch import Batch
from recbench.predictors.predictor import Predictor

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from torch.optim import Optimizer


class TorchModel(Model):
    """A PyTorch network that ranks items.

    A subclass implements `build`, `batch_loss` and `scores`. recbench makes the batches, runs the
    optimiser, stops at the epoch that is best on validation rows, keeps checkpoints and saves the
    weights. One step of `[stop]` is one epoch.
    """

    learning_rate: float = Field(1e-3, gt=0, allow_inf_nan=False)
    """The optimiser's step size."""
    batch_size: int = Field(256, ge=1)
    """Users, or pairs, in one batch."""
    averaging: float = Field(0.0, ge=0, le=1)
    """Score with a moving average of the weights that spans this share of the steps so far."""

    batch_of: ClassVar[Literal["users", "pairs"]] = "users"
    """What a row of a training batch is: a user with all of their items, or with one."""

    requires: ClassVar[tuple[str, ...]] = ("torch",)
    predicts_ratings: ClassVar[bool] = False
    default_stop: ClassVar[dict[str, Any]] = {"metric": "auto", "max_steps": 200, "patience": 10}

    def build(self, train: Training) -> "Module":
        """A new network, on the CPU. It is called again when a saved model is opened.

        Parameters
        ----------
        train : Training
            The training rows and the side data. `train.shape` counts the users and the items.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `build(self, train)`")

    def batch_loss(self, network: "Module", batch: Batch) -> "Tensor":
        """The one number that the optimiser should lower on this batch."""
        raise NotImplementedError(
            f"{type(self).__name__} needs a method `batch_loss(self, network, batch)`"
        )

    def scores(self, network: "Module", batch: Batch) -> "Tensor":
        """Rows × items: the score of each item for each history in the batch.

        A network that scores by `batch.users` cannot score new users, and its class says
        `folds_in = False`. That is the default with batches of pairs. Any other network never
        gets an empty history.
        """
        raise NotImplementedError(
            f"{type(self).__name__} needs a method `scores(self, network, batch)`"
        )

    def _user_vectors(self) -> "Callable[[Any, Batch], Tensor] | None":
        """If `scores` multiplies vectors by the items' `embeddings`, the method that makes them."""
        return None

    def history_limit(self) -> int | None:
        """With `reads_order`, how many of a user's newest items `scores` gets; None for all.

        A training batch has one more, so that the last can be the target.
        """
        return None

    def batches(self, train: Training, generator: np.random.Generator) -> Iterator[Batch]:
        """The batches of one epoch, in an order that `generator` draws."""
        size = self.resolved(train).get("batch_size", self.batch_size)
        if self.batch_of == "pairs":
            order, rows = generator.permutation(len(train.rows)), train.rows
            for some in slices(len(order), size):
                yield Batch.of_pairs(rows.user[order[some]], rows.item[order[some]], train.shape[1])
            return
        histories, limit = self.histories(train), self.history_limit()
        users = generator.permutation(np.flatnonzero(histories.lengths > self.reads_order))
        for some in slices(len(users), size):
            yield Batch(histories.take(users[some], limit and limit + 1), users[some])

    def optimizer(self, network: "Module") -> "Optimizer":
        """By default Adam."""
        import torch

        return torch.optim.Adam(network.parameters(), lr=self.learning_rate, fused=True)

    def schedule(self, step: int, epoch: int) -> float:
        """A factor on the learning rate, given how many batches and epochs are done."""
        return 1.0

    def predictor(self, network: "Module", train: Training, context: Context) -> Predictor:
        """What is scored and saved. Override it if plain arrays can stand in for `scores`.

        No later step changes the parameters of `network`, so their arrays need no copy.
        """
        own = {name for name, _ in network.named_parameters(remove_duplicate=False)}
        weights = {
            name: (tensor if name in own else tensor.clone()).cpu().numpy()
            for name, tensor in dense_weights(network).items()
        }
        # Through `vars`, since keeping side data must not count as learning from it.
        users, items = (
            Side(*(vars(side)[field.name] for field in fields(Side)))
            for side in (train.users, train.items)
        )
        train = replace(train, users=users, items=items)
        predictor = NetworkPredictor(self, train, weights, context.seed)
        predictor.device, predictor.threads = context.device, context.workers
        return predictor

    def embeddings(self, network: "Module") -> "dict[str, Tensor]":
        """Its vectors for `recbench embeddings`, under "user" and "item", a row for each."""
        return {}

    def histories(self, train: Training) -> Sequences:
        """Each user's training items; oldest first and with repeats if the model `reads_order`."""
        return train.sequences if self.reads_order else as_sequences(train.shared_matrix())

    def iterate(self, train: Training, context: Context) -> Iterator[Callable[[], Predictor]]:
        epochs = Epochs(self, train, context)
        while True:
            epochs.take()
            yield epochs.predictor

    def can_fold_in(self) -> bool:
        return self.batch_of != "pairs" if self.folds_in is None else self.folds_in

    def sizes(self, train: Training) -> tuple[int, int]:
        """How many numbers the weights have, and how many a step on one batch holds besides.

        By default they are counted in a step on PyTorch's `meta` device, which takes no memory.
        Override it if your network cannot run there, since the count then stops short.
        """
        return counted_sizes(self, train)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        weights, step = self.sizes(train)
        # The weights, Adam's two moments, and the predictors of the latest and the best epoch.
        copies = 5 + bool(self.averaging) + 2 * (type(self).predictor is TorchModel.predictor)
        return Needs(
            held=4 * copies * weights,
            working=4 * (2 * weights + step),  # a gradient is added up from its parts
            advice="lower `batch_size`, or make the network smaller",
        )
