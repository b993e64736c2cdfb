"""Predictors that rank through others, and keep the others' fast ways to lists."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.predictors.predictor import Predictor

_BYTES_FOR_OTHERS = 1 << 23


class ByUser(Predictor):
    """Ranks user u by `predictors[choice[u]]`. The first is taken to do most of the work."""

    def __init__(self, predictors: Sequence[Predictor], choice: np.ndarray) -> None:
        self.predictors, self.choice, self.n_items = predictors, choice, predictors[0].n_items

    def _parts(self, users: np.ndarray) -> Iterator[tuple[Predictor, np.ndarray]]:
        """A predictor, and the places in `users` that it gets in one call."""
        for number, predictor in enumerate(self.predictors):
            if len(rows := np.flatnonzero(self.choice[users] == number)):
                size = predictor.users_at_once(_BYTES_FOR_OTHERS) if number else len(rows)
                yield from ((predictor, rows[some]) for some in slices(len(rows), size))

    def score_users(self, users: np.ndarray) -> np.ndarray:
        if not self.choice[users].any():
            return self.predictors[0].score_users(users)
        scores = np.empty((len(users), self.n_items))
        for predictor, rows in self._parts(users):
            scores[rows] = predictor._checked_scores(users[rows], (len(rows), self.n_items))
        return scores

    def top_k(
        self, users: np.ndarray, masked: sparse.csr_array, k: int, tie_keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.choice[users].any():
            return self.predictors[0].top_k(users, masked, k, tie_keys)
        items, best = np.empty((len(users), k), np.int32), np.empty((len(users), k))
        for predictor, rows in self._parts(users):
            items[rows], best[rows] = predictor.top_k(users[rows], masked[rows], k, tie_keys[rows])
        return items, best

    def score_candidates(
        self, users: np.ndarray, candidates: sparse.csr_array, memory_bytes: int
    ) -> np.ndarray:
        scores, owners = np.empty(candidates.nnz), candidates.tocoo().row
        for predictor, rows in self._parts(users):
            found = predictor.score_candidates(users[rows], candidates[rows], memory_bytes)
            scores[np.isin(owners, rows)] = found
        return scores

    def users_at_once(self, memory_bytes: int) -> int:
        return self.predictors[0].users_at_once(memory_bytes)

    def for_workers(self) -> Predictor | None:
        if (first := self.predictors[0].for_workers()) is None:
            return None
        others = (other.for_workers() or other for other in self.predictors[1:])
        return ByUser([first, *others], self.choice)


def among(predictor: Predictor, is_candidate: np.ndarray) -> Predictor:
    """A predictor that lists only the candidates."""
    predictor = predictor.for_ranking()
    if isinstance(predictor, ByUser):
        return ByUser([among(one, is_candidate) for one in predictor.predictors], predictor.choice)
    return _Among(predictor, is_candidate)


class _Among(Predictor):
    def __init__(self, source: Predictor, is_candidate: np.ndarray) -> None:
        self._source, self._is_candidate, self.n_items = source, is_candidate, len(is_candidate)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = np.asarray(self._source.score_users(users))
        scores = np.require(scores, np.result_type(scores, np.float32), "W")
        np.copyto(scores, -np.inf, where=~self._is_candidate)
        return scores

    def top_k(
        self, users: np.ndarray, masked: sparse.csr_array, k: int, tie_keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if product := self._source._product_of(users):
            return product.top_k(masked, k, tie_keys, self._is_candidate)
        return super().top_k(users, masked, k, tie_keys)

    def users_at_once(self, memory_bytes: int) -> int:
        if self._source._product_of(np.empty(0, np.int32)):
            return self._source.users_at_once(memory_bytes)
        return super().users_at_once(memory_bytes)
