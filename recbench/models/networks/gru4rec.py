"""GRU4Rec: Hidasi, Karatzoglou, Baltrunas and Tikk, "Session-based Recommendations with Recurrent
Neural Networks", ICLR 2016."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from recbench.models.networks.sequence_model import SequenceModel

if TYPE_CHECKING:
    from torch.nn import Module


class GRU4Rec(SequenceModel):
    """A recurrent network over a user's newest events predicts the next (Hidasi et al., ICLR 2016).

    An item's score is the product of its embedding with the GRU's state after the newest event.
    The cross-entropy loss and the one table of embeddings for input and output follow Hidasi and
    Karatzoglou (CIKM 2018).
    """

    layers: int = Field(1, ge=1)
    """The number of stacked GRUs."""

    requires: ClassVar[tuple[str, ...]] = ("torch",)
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [32, 64, 128],
        "dropout": {"low": 0.0, "high": 0.6},
        "learning_rate": {"low": 0.003, "high": 0.03, "log": True},
        "weight_decay": {"low": 0.01, "high": 0.3, "log": True},
    }

    def encoder(self) -> "Module":
        from recbench.models.networks.sequence_layers import Recurrence

        return Recurrence(self.rank, self.layers, self.dropout)

    def encoder_sizes(self, events: int) -> tuple[int, int]:
        return 6 * self.layers * self.rank**2, events * self.rank * (16 + 20 * self.layers)
