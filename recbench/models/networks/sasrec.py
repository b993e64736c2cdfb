"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from recbench.models.networks.sequence_model import SequenceModel

if TYPE_CHECKING:
    from torch.nn import Module


class SASRec(SequenceModel):
    """Self-attention over a user's newest events predicts the next (Kang and McAuley, ICDM 2018).

    Each event attends to itself and to those before it. An item's score is the product of its
    embedding with the newest event's state.
    """

    layers: int = Field(1, ge=1)
    """The number of blocks, each with attention and a feed-forward network."""
    heads: int = Field(1, ge=1)
    """The number of attention heads. It must divide `rank`."""
    loss: Literal["softmax", "bce"] = "softmax"  # type: ignore[assignment]
    """`"softmax"` is the cross-entropy of the next item. `"bce"` is the paper's binary
    cross-entropy of the next item and one negative, which ranks less well."""

    requires: ClassVar[tuple[str, ...]] = ("torch",)
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [32, 64, 128],
        "layers": [1, 2],
        "dropout": {"low": 0.0, "high": 0.6},
        "learning_rate": {"low": 0.003, "high": 0.03, "log": True},
        "weight_decay": {"low": 0.01, "high": 0.3, "log": True},
    }

    @model_validator(mode="after")
    def _heads_divide_the_rank(self) -> Self:
        if self.rank % self.heads:
            raise ValueError(f"heads = {self.heads} must divide rank = {self.rank}")
        return self

    def encoder(self) -> "Module":
        from recbench.models.networks.sequence_layers import SelfAttention

        return SelfAttention(self.rank, self.max_length, self.layers, self.heads, self.dropout)

    def encoder_sizes(self, events: int) -> tuple[int, int]:
        weights = self.rank * (self.max_length + 5 * self.layers * self.rank)
        return weights, events * self.rank * (16 + 20 * self.layers)
