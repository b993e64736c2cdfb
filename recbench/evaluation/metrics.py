"""Metrics. A plug-in subclasses `ErrorMetric` or `RankingMetric`."""

from typing import ClassVar, Literal

import numpy as np

from recbench.evaluation.lists import Lists


class ErrorMetric:
    """The base of a metric that scores predicted ratings.

    A subclass gives a loss for each test row. recbench pools the losses over all rows, over the
    warm ones and over the cold ones.

    Attributes
    ----------
    variant : str
        The definition in a few words, for captions.
    higher_is_better : bool or None
        None if neither direction is better. Such a metric is never bold or tested.
    pooling : {"mean", "root-mean"}
        Whether the score is the mean of the losses, or the root of that mean.
    """

    variant: ClassVar[str] = ""
    higher_is_better: ClassVar[bool | None] = False
    pooling: ClassVar[Literal["mean", "root-mean"]] = "mean"

    def per_row(self, value: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Score some test rows.

        Parameters
        ----------
        value, prediction : ndarray of shape (rows,)
            The true and the predicted ratings, in the units that the transform gives.

        Returns
        -------
        ndarray of shape (rows,)
            Each row's loss, which must be finite.
        """
        raise NotImplementedError


class RankingMetric:
    """The base of a metric that scores each user's ranked list, and is averaged over users.

    Attributes
    ----------
    variant : str
        The definition in a few words, for captions.
    higher_is_better : bool or None
        None if neither direction is better. Such a metric is never bold or tested.
    uses_hits : bool
        False if only the listed items count. Such a metric has no score by item popularity.
    """

    variant: ClassVar[str] = ""
    higher_is_better: ClassVar[bool | None] = True
    uses_hits: ClassVar[bool] = True

    def per_user(self, lists: Lists) -> np.ndarray:
        """Score a block of users.

        Parameters
        ----------
        lists : Lists
            The users' top-k lists, and which of their entries are hits.

        Returns
        -------
        ndarray of shape (users,)
            Each user's score. NaN leaves the user out of the mean.
        """
        raise NotImplementedError

    def per_hit(self, lists: Lists) -> np.ndarray | None:
        """Split each user's score among their hits, if it is a sum over them.

        Only a metric that does so can be tested on a split that draws items.

        Parameters
        ----------
        lists : Lists
            As for `per_user`.

        Returns
        -------
        ndarray shaped like `lists.hits`, or None
            Each row adds up to the user's score, and is 0 where there is no hit.
        """
        return None


class CatalogueMetric:
    """A score of all lists together, which has no value per user."""

    variant: ClassVar[str] = ""
    higher_is_better: ClassVar[bool | None] = True

    def overall(self, times_listed: np.ndarray) -> float:
        """The score, from the number of lists that each item is in. NaN for none."""
        raise NotImplementedError


class RMSE(ErrorMetric):
    """√(Σ (prediction − value)² / rows)."""

    variant = "root mean squared error, pooled over rows"
    pooling = "root-mean"

    def per_row(self, value: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return np.square(prediction - value)


class MAE(ErrorMetric):
    """Σ |prediction − value| / rows."""

    variant = "mean absolute error, pooled over rows"

    def per_row(self, value: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return np.abs(prediction - value)


class Precision(RankingMetric):
    """hits / k, however short the list."""

    variant = "hits divided by k"

    def per_user(self, lists: Lists) -> np.ndarray:
        return lists.hits.sum(axis=1) / lists.k

    def per_hit(self, lists: Lists) -> np.ndarray:
        return lists.hits / lists.k


class Recall(RankingMetric):
    """hits / relevant items."""

    variant = "hits divided by all relevant items"

    def per_user(self, lists: Lists) -> np.ndarray:
        return lists.hits.sum(axis=1) / lists.n_relevant

    def per_hit(self, lists: Lists) -> np.ndarray:
        return lists.hits / lists.n_relevant[:, None]


class NDCG(RankingMetric):
    """Σ 1 / log2(rank + 1) over hits, divided by that sum for min(k, relevant) leading hits.

    With `gain = "value"`, each hit counts its test value in place of 1, and the divisor is that of
    the list with the highest values first.
    """

    variant = "binary gains discounted by log2(rank + 1)"

    def per_user(self, lists: Lists) -> np.ndarray:
        return self.per_hit(lists).sum(axis=1)

    def per_hit(self, lists: Lists) -> np.ndarray:
        discounts = 1 / np.log2(lists.ranks + 1)
        ideal = np.cumsum(discounts)[np.minimum(lists.k, lists.n_relevant) - 1]
        return lists.hits * discounts / ideal[:, None]


class GradedNDCG(NDCG):
    """NDCG under `gain = "value"`. A user whose relevant items are all worth nothing scores 0."""

    variant = "test values as gains, discounted by log2(rank + 1)"

    def per_hit(self, lists: Lists) -> np.ndarray:
        discounts = 1 / np.log2(lists.ranks + 1)
        ideal = lists.best_values.clip(min=0) @ discounts
        return lists.values.clip(min=0) * discounts / np.where(ideal > 0, ideal, 1)[:, None]


class MAP(RankingMetric):
    """Σ precision at each hit's rank / min(k, relevant)."""

    variant = "precision summed at the hits, divided by min(k, relevant items)"

    def per_user(self, lists: Lists) -> np.ndarray:
        precision = np.cumsum(lists.hits, axis=1) / lists.ranks
        return (precision * lists.hits).sum(axis=1) / np.minimum(lists.k, lists.n_relevant)


class MRR(RankingMetric):
    """1 / rank of the first hit, or 0."""

    variant = "reciprocal rank of the first hit, 0 with none in the top k"

    def per_user(self, lists: Lists) -> np.ndarray:
        return (lists.hits / lists.ranks).max(axis=1)


class HitRate(RankingMetric):
    """1 for a list with a hit, else 0."""

    variant = "share of users with a hit"

    def per_user(self, lists: Lists) -> np.ndarray:
        return np.minimum(lists.hits.sum(axis=1), 1)


class Coverage(CatalogueMetric):
    """Items in any list / all candidates."""

    variant = "share of the candidate items that are in some user's list"

    def overall(self, times_listed: np.ndarray) -> float:
        return np.count_nonzero(times_listed) / len(times_listed)


class MeanPopularity(RankingMetric):
    """The mean number of training ratings of a list's items."""

    variant = "mean number of training ratings of a list's items"
    higher_is_better = None
    uses_hits = False

    def per_user(self, lists: Lists) -> np.ndarray:
        return lists.mean_of(lists.item_counts[lists.items])
