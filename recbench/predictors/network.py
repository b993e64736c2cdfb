"""Scores from a PyTorch network, which is saved as its weights and built again when needed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from threading import RLock
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.common.errors import InputError, needs_library
from recbench.common.generators import seeded_generators
from recbench.data.sequences import Sequences
from recbench.data.training import Training
from recbench.neighbors.dot_product import DotProduct
from recbench.predictors.network_batch import Batch
from recbench.predictors.predictor import DataclassPredictor

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

    from recbench.models.networks.torch_model import TorchModel

_USERS_AT_ONCE = 128
_ONE_AT_A_TIME = RLock()  # PyTorch has threads of its own, and their number is global


@dataclass(eq=False)
class NetworkPredictor(DataclassPredictor):
    """The `scores` of a `TorchModel`, with these weights in the network that it builds."""

    model: "TorchModel"
    train: Training
    weights: Mapping[str, np.ndarray]
    seed: int

    def __post_init__(self) -> None:
        self.n_items, self.reads_order = self.train.shape[1], self.model.reads_order
        self.device = "cpu"
        self.threads: int | None = None
        self._are_new_users = False

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores, order = np.empty(len(users)), np.argsort(users, kind="stable")
        distinct, starts = np.unique(users[order], return_index=True)
        starts = np.append(starts, len(users))
        for some in slices(len(distinct), _USERS_AT_ONCE):
            pairs = order[starts[some.start] : starts[some.stop]]
            rows = np.searchsorted(distinct[some], users[pairs])
            scores[pairs] = self.score_users(distinct[some])[rows, items[pairs]]
        return scores

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return self._rows(self._scores, users, self.n_items)

    def _as_product(self, users: np.ndarray) -> DotProduct | None:
        if (user_vectors := self.model._user_vectors()) is None:
            return None
        items = self.embeddings()["item"]
        return DotProduct(self._rows(user_vectors, users, items.shape[1]), items)

    def _rows(
        self, of_batch: "Callable[[Module, Batch], Tensor]", users: np.ndarray, width: int
    ) -> np.ndarray:
        import torch

        rows = np.zeros((len(users), width), np.float32)
        with _ONE_AT_A_TIME, torch_threads(self.threads), torch.no_grad():
            # A network that goes by histories has nothing to say about an empty one.
            has_items = self._histories.starts[users + 1] > self._histories.starts[users]
            asked = np.flatnonzero(has_items | (not self.model.can_fold_in()))
            for some in slices(len(asked), _USERS_AT_ONCE):
                found = of_batch(self._network, self._batch(users[asked[some]]))
                rows[asked[some]] = found.detach().float().cpu().numpy()
        return rows

    def fold_in(self, histories: sparse.csr_array | Sequences) -> Self | None:
        if not self.model.can_fold_in():
            return None
        folded = copy(self)
        with _ONE_AT_A_TIME:
            folded._network, folded._histories = self._network, as_sequences(histories)
        folded._are_new_users = True
        return folded

    def embeddings(self) -> dict[str, np.ndarray]:
        with _ONE_AT_A_TIME:
            vectors = self.model.embeddings(self._network)
        return {side: table.numpy(force=True) for side, table in vectors.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        if find_spec("torch") is None:
            raise InputError(f"this model {needs_library('torch')}")
        return cls(**arrays)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_network"}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy(self)  # nothing changes its arrays

    def _batch(self, users: np.ndarray) -> Batch:
        histories = self._histories.take(users, self.model.history_limit())
        return Batch(histories, None if self._are_new_users else users, device=self.device)

    def _scores(self, network: "Module", batch: Batch) -> "Tensor":
        scores, wanted = self.model.scores(network, batch), (len(batch), self.n_items)
        if tuple(scores.shape) != wanted:
            raise ValueError(
                f"{type(self.model).__name__}.scores must give a row for each history and a "
                f"column for each item, {wanted}, and not {tuple(scores.shape)}"
            )
        return scores

    @cached_property
    def _histories(self) -> Sequences:
        return self.model.histories(self.train)

    @cached_property
    def _network(self) -> "Module":
        import torch

        with seeded_generators(self.seed):  # what `build` draws and does not save is as it was
            network = self.model.build(self.train)
        built, saved = _shapes(dense_weights(network)), _shapes(self.weights)
        if changed := sorted(built ^ saved):
            raise InputError(
                f"{type(self.model).__name__}.build no longer gives the network that was saved: "
                f"{changed[0][0]!r} differs; use the code that fitted it, or fit it again"
            )
        weights = {name: torch.from_numpy(array) for name, array in self.weights.items()}
        network.load_state_dict(weights, strict=False)
        return network.to(self.device).eval()


def dense_weights(network: "Module") -> dict[str, Any]:
    """Its `state_dict` but for sparse tensors, such as a graph, which `build` makes again."""
    import torch

    return {name: t for name, t in network.state_dict().items() if t.layout == torch.strided}


def as_sequences(histories: sparse.csr_array | Sequences) -> Sequences:
    """A matrix's rows have their items in the order of their numbers."""
    if isinstance(histories, Sequences):
        return histories
    return Sequences(histories.indptr.astype(np.int64), histories.indices, histories.shape[1])


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _shapes(weights: Mapping[str, Any]) -> set[tuple[str, tuple[int, ...]]]:
    return {(name, tuple(array.shape)) for name, array in weights.items()}
