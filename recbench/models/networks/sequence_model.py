"""What the networks that read sequences share: their batches, their loss and their optimiser."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from recbench.common.errors import InputError
from recbench.data.training import Training
from recbench.models.networks.sequence_batches import next_item_batches
from recbench.models.networks.torch_model import TorchModel
from recbench.predictors.network_batch import Batch

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from torch.optim import Optimizer

    from recbench.models.networks.sequence_layers import SequenceNetwork

_LAYER_RATE = 0.25  # at the embeddings' rate, the layers above them learn worse
_RARE_REPEATS = 1 / 20


class SequenceModel(TorchModel):
    """An encoder turns a user's events so far into a vector, which scores the items' embeddings."""

    rank: int = Field(64, ge=1)
    """The size of an item's embedding, and of the hidden states."""
    max_length: int = Field(50, ge=1, le=100_000)
    """How many of a user's newest events it reads. It learns from the older ones too."""
    dropout: float = Field(0.3, ge=0, le=0.99)
    """The share of the hidden values that are set to zero in training."""
    loss: Literal["softmax"] = "softmax"
    """The cross-entropy of the next item."""
    negatives: PositiveInt | Literal["all"] = 256
    """How many items are drawn for the loss. All events of a batch share them."""
    skip_seen: bool | Literal["auto"] = "auto"
    """Whether the items that a user already has are left out of that user's negatives.

    `"auto"` does so unless more than one in 20 of the training events are repeats.
    """
    learning_rate: float = Field(0.01, gt=0, allow_inf_nan=False)
    """AdamW's step size for the embeddings. The layers above them take a quarter of it."""
    weight_decay: float = Field(0.1, ge=0, allow_inf_nan=False)
    """Each step shrinks the weights by this times their step size."""
    batch_size: PositiveInt | Literal["auto"] = "auto"  # type: ignore[assignment]
    """About how many events a batch predicts. `"auto"` is a 128th of them, from 64 to 4,096."""
    averaging: float = Field(0.2, ge=0, le=1)
    """Score with a moving average of the weights that spans this share of the steps so far."""

    reads_order: ClassVar[bool] = True
    default_stop: ClassVar[dict[str, Any]] = TorchModel.default_stop | {"every": 2, "patience": 3}

    def encoder(self) -> "Module":
        """It takes packed embeddings and the rows' lengths, and gives a state for each event."""
        raise NotImplementedError

    def build(self, train: Training) -> "SequenceNetwork":
        from recbench.models.networks.sequence_layers import SequenceNetwork

        if train.sequences.lengths.max(initial=0) < 2:
            raise InputError("no user has two training events, so there is no next item to learn")
        return SequenceNetwork(train.shape[1], self.rank, self.encoder())

    def history_limit(self) -> int:
        return self.max_length

    def batches(self, train: Training, generator: np.random.Generator) -> Iterator[Batch]:
        values = vars(self) | self.resolved(train)
        return next_item_batches(
            train.sequences,
            generator,
            length=self.max_length,
            events=values["batch_size"],
            negatives=self._negatives(train),
            skip_seen=values["skip_seen"],
        )

    def batch_loss(self, network: Any, batch: Any) -> "Tensor":
        from recbench.models.networks.sequence_losses import next_item_loss

        return next_item_loss(network, batch, self.loss)

    def scores(self, network: Any, batch: Batch) -> "Tensor":
        return self._last_states(network, batch) @ network.items.T

    def _user_vectors(self) -> "Callable[[Any, Batch], Tensor] | None":
        own, base = type(self), SequenceModel
        is_unchanged = own.scores is base.scores and own.embeddings is base.embeddings
        return self._last_states if is_unchanged else None

    def _last_states(self, network: Any, batch: Batch) -> "Tensor":
        order = np.argsort(-batch.sequences.lengths, kind="stable")
        rows = Batch(batch.sequences.take(order), device=batch.device)
        states = network.encoder(network.items[rows.items], rows.sequences.lengths)
        return states[rows.sequences.starts[1:][order.argsort()] - 1]

    def embeddings(self, network: Any) -> "dict[str, Tensor]":
        return {"item": network.items}

    def optimizer(self, network: Any) -> "Optimizer":
        import torch

        tables = [network.items, *network.encoder.parameters(recurse=False)]  # the positions too
        layers = [weight for layer in network.encoder.children() for weight in layer.parameters()]
        return torch.optim.AdamW(
            [{"params": tables}, {"params": layers, "lr": _LAYER_RATE * self.learning_rate}],
            lr=self.learning_rate,
            betas=(0.9, 0.98),
            weight_decay=self.weight_decay,
            fused=True,
        )

    def resolved(self, train: Training) -> dict[str, Any]:
        events = len(train.sequences.items)
        automatic = {
            "skip_seen": len(train.rows) >= (1 - _RARE_REPEATS) * events,
            "batch_size": min(max(events // 128, 64), 4096),
        }
        return {name: value for name, value in automatic.items() if getattr(self, name) == "auto"}

    def encoder_sizes(self, events: int) -> tuple[int, int]:
        """As `sizes`, for the encoder alone on so many events."""
        raise NotImplementedError

    def sizes(self, train: Training) -> tuple[int, int]:
        n_items, lengths = train.shape[1], train.sequences.lengths
        length = min(self.max_length, int(lengths.max(initial=0)))
        batch_size = self.resolved(train).get("batch_size", self.batch_size)
        events = min(batch_size + length, int(lengths.sum()))
        weights, hidden = self.encoder_sizes(max(events, 32 * length))  # scoring keeps no gradients
        scores = events * self._negatives(train) * (3 if self.loss == "softmax" else 9)
        epoch = 14 * int(lengths.sum()) + 20 * len(lengths)  # to cut windows and sort seen items
        return n_items * self.rank + weights, hidden + scores + epoch

    def _negatives(self, train: Training) -> int:
        return train.shape[1] if self.negatives == "all" else min(self.negatives, train.shape[1])
