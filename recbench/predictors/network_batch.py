"""What a network is given: some users, each with some items."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from recbench.common.errors import InputError
from recbench.data.sequences import Sequences

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of items, packed one after another. Its tensors are on the network's device.

    A row is a user's history or, in a batch of pairs, a single item.

    Parameters
    ----------
    sequences : Sequences
        The rows, as NumPy arrays.
    user_numbers : numpy.ndarray of int, optional
        Whose each row is. Users who took no part in the fit have no number.
    step : int
        How many batches the optimiser has taken before this one. recbench sets it.
    device : str
        recbench sets it.
    """

    sequences: Sequences
    user_numbers: np.ndarray | None = None
    step: int = 0
    device: str = "cpu"

    @classmethod
    def of_pairs(cls, users: np.ndarray, items: np.ndarray, n_items: int) -> Self:
        """A row for each pair, so that `users` and `items` are equally long."""
        return cls(Sequences(np.arange(len(items) + 1), items, n_items), users)

    def __len__(self) -> int:
        return len(self.sequences)

    @property
    def n_items(self) -> int:
        """The number of items in the data."""
        return self.sequences.n_items

    @cached_property
    def users(self) -> "Tensor":
        """The user of each row."""
        if self.user_numbers is None:
            raise InputError(
                "the network reads `batch.users`, but a new user has no number; score from the "
                "items alone, or set `folds_in = False` in the model's class"
            )
        return self._tensor(self.user_numbers)

    @cached_property
    def items(self) -> "Tensor":
        """The items of all rows, one row after another."""
        return self._tensor(self.sequences.items)

    @cached_property
    def starts(self) -> "Tensor":
        """Where each row begins in `items`: the `offsets` of `torch.nn.EmbeddingBag`."""
        return self._tensor(self.sequences.starts[:-1])

    @cached_property
    def lengths(self) -> "Tensor":
        """The number of items in each row."""
        return self._tensor(self.sequences.lengths)

    @cached_property
    def rows(self) -> "Tensor":
        """The row of each of `items`."""
        return self._tensor(np.repeat(np.arange(len(self)), self.sequences.lengths))

    def dense(self) -> "Tensor":
        """Rows × items, with a float32 1 where the row has the item."""
        import torch

        matrix = torch.zeros(len(self), self.n_items, device=self.device)
        matrix[self.rows, self.items] = 1
        return matrix

    def padded(self) -> "Tensor":
        """Rows × the longest row's length. Shorter rows begin with the filler `n_items`."""
        lengths = self.sequences.lengths
        width = lengths.max()
        table = np.full((len(self), width), self.n_items)
        table[np.arange(width) >= width - lengths[:, None]] = self.sequences.items
        return self._tensor(table)

    def _tensor(self, numbers: np.ndarray) -> "Tensor":
        import torch

        return torch.from_numpy(numbers.astype(np.int64)).to(self.device)
