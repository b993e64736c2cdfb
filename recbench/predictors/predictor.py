"""What a fitted model is to the rest of recbench."""

import dataclasses
from collections.abc import Mapping
from inspect import signature
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from scipy import sparse

from recbench.neighbors.top_k import select_top_k

if TYPE_CHECKING:
    from recbench.neighbors.dot_product import DotProduct
    from recbench.neighbors.sparse_product import SparseProduct

_FOLD_IN = (
    "Write `def fold_in(self, histories)`: it gets a sparse matrix of new users × items, or "
    "Sequences with `reads_order`, and returns a Predictor whose user u is row u"
)


class Predictor:
    """The result of a fit. It scores pairs, and blocks of users against all items.

    A subclass sets `n_items` and gives `predict`; the other methods are optional. Users and items
    are given by their numbers in the training data. Several threads may call a method at once.

    Attributes
    ----------
    n_items : int
        The number of items, including those with no training row.
    notes : tuple of str
        What a reader of the table should know about this fit.
    ranking : {"full", "given", "sampled"}
        Whether it ranks all items itself, or repeats lists that it was given, which may have been
        made from a sample of the items.
    knows_cold_users : bool, array of bool by user, or None
        Which users with no training row it has learnt about. The others get the most popular
        items. With None, recbench decides by the side data that the fit has read.
    reads_order : bool
        Whether `fold_in` takes `Sequences` instead of a matrix.
    """

    n_items: int
    notes: tuple[str, ...] = ()
    ranking: Literal["full", "given", "sampled"] = "full"
    knows_cold_users: np.ndarray | bool | None = None
    reads_order: bool = False

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Score pairs.

        Parameters
        ----------
        users, items : numpy.ndarray of int
            The user and the item of each pair.

        Returns
        -------
        numpy.ndarray of float64
            A score for each pair, not clipped to the range of the ratings.
        """
        raise NotImplementedError

    def score_users(self, users: np.ndarray) -> np.ndarray:
        """Score all items for some users. The default calls `predict` for one user at a time.

        Returns
        -------
        numpy.ndarray
            A new array with a row for each of `users` and a column for each item. `-inf` keeps
            an item out of that user's list.
        """
        items = np.arange(self.n_items, dtype=np.int32)
        return np.stack([self.predict(np.full_like(items, user), items) for user in users])

    def top_k(
        self, users: np.ndarray, masked: sparse.csr_array, k: int, tie_keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `select_top_k` picks from the users' scores. Override it to fuse the two."""
        if product := self._product_of(users):
            return product.top_k(masked, k, tie_keys)
        return select_top_k(self._checked_scores(users, masked.shape), masked, k, tie_keys)

    def score_candidates(
        self, users: np.ndarray, candidates: sparse.csr_array, memory_bytes: int
    ) -> np.ndarray:
        """What `score_users` gives for each stored cell of `candidates`, which has a row a user."""
        if product := self._product_of(users):
            return product.cells(candidates)
        parts, size = [], max(1, memory_bytes // (16 * self.n_items))
        for start in range(0, len(users), size):
            some = candidates[start : start + size]
            scores = self._checked_scores(users[start : start + size], some.shape)
            parts.append(scores[some.tocoo().coords])
        return np.concatenate(parts)

    def _as_product(self, users: np.ndarray) -> "DotProduct | SparseProduct | None":
        """What `score_users` gives, as a product that can be ranked without computing it all."""
        return None

    def _product_of(self, users: np.ndarray) -> "DotProduct | SparseProduct | None":
        """`_as_product`, unless a subclass has since changed the scores."""
        classes = map(vars, type(self).__mro__)
        last = next(names for names in classes if "_as_product" in names or "score_users" in names)
        return self._as_product(users) if "_as_product" in last else None

    def _checked_scores(self, users: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # reported once, by the selection
            scores = np.asarray(self.score_users(users))
        if scores.shape != shape:
            raise ValueError(f"score_users gave shape {scores.shape}, not {shape}")
        return scores

    def users_at_once(self, memory_bytes: int) -> int:
        """How many users one call of `top_k` should get, with this much memory to itself."""
        if product := self._product_of(np.empty(0, np.int32)):
            return product.users_at_once(memory_bytes)
        # A float64 score and as much again in temporaries. Past 128, scores only leave the cache.
        return int(np.clip(memory_bytes // (16 * self.n_items), 1, 128))

    def check_lists(self, users: np.ndarray, items: np.ndarray) -> None:
        """Called after scoring with the relevant test pairs, so given lists can set `ranking`."""

    def for_ranking(self) -> "Predictor":
        """The predictor that makes the lists. Override it to rank by other scores than ratings."""
        return self

    def fold_in(self, histories: Any) -> "Predictor | None":
        """Score users who took no part in the fit.

        Parameters
        ----------
        histories : scipy.sparse.csr_array or Sequences
            New users × items, with 1 where the user has the item. A predictor that sets
            `reads_order` gets each user's items in order instead.

        Returns
        -------
        Predictor or None
            A predictor whose user u is row u of `histories`. None if the model has no way to.
        """
        return None

    def folded_in(self, histories: Any) -> "Predictor | None":
        """Call `fold_in`, and say what is wrong if a plug-in's has another form."""
        name = f"{type(self).__name__}.fold_in"
        try:
            signature(self.fold_in).bind(histories)
        except TypeError:
            raise TypeError(f"{name} must take one argument. {_FOLD_IN}") from None
        if not isinstance(folded := self.fold_in(histories), Predictor | None):
            raise TypeError(f"{name} gave a {type(folded).__name__}. {_FOLD_IN}")
        return folded

    def item_similarities(self, item: int) -> np.ndarray | None:
        """How near each item is to this one by what the model has learnt; None if it cannot say."""
        return None

    def embeddings(self) -> dict[str, np.ndarray]:
        """The vectors that it has learnt, under "user" and "item", with a row for each."""
        return {}

    def to_arrays(self) -> Mapping[str, Any] | None:
        """The named arrays from which `from_arrays` makes an equal predictor, or None.

        Sparse matrices, block matrices, plain values and other predictors may stand among them.
        A block matrix comes back as an array or a sparse matrix.
        """
        return None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        raise NotImplementedError

    def for_workers(self) -> "Predictor | None":
        """A light copy to send to a cluster's workers, if it reads a store; None to rank here."""
        return None


class DataclassPredictor(Predictor):
    """A dataclass that is saved as its fields. Their names and its own are part of the format."""

    def to_arrays(self) -> Mapping[str, Any] | None:
        fields = dataclasses.fields(saved_class(self) or self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.init}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(**arrays)


def saved_class(predictor: Predictor) -> type[Predictor] | None:
    """The class to save it as: its nearest base class that is built in or has `to_arrays`."""
    own = type(predictor)
    kind = next(
        kind
        for kind in own.__mro__
        if issubclass(kind, Predictor) and (is_built_in(kind) or "to_arrays" in vars(kind))
    )
    # A subclass that scores in its own way would come back as its parent, and score otherwise.
    scoring = ("predict", "score_users", "top_k", "for_ranking")
    return kind if all(getattr(own, name) is getattr(kind, name) for name in scoring) else None


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("recbench.predictors.")
