"""A fitted model that stands alone: it needs no source file and no refit.

pandas, Dask and the kernels are imported where they are needed. Each takes longer to load than
one user's list takes to make.
"""

from collections.abc import Iterable, Iterator
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

import numpy as np
from scipy import sparse

from recbench.common.errors import InputError
from recbench.common.limits import MAX_K
from recbench.data.training import Training
from recbench.evaluation.cold_users import ColdStart
from recbench.evaluation.predictions import value_range
from recbench.neighbors.rule import SimilarityRule
from recbench.predictors.item_item import HistoryPredictor
from recbench.predictors.predictor import Predictor
from recbench.serving.catalog import Catalog, Id, Ids
from recbench.serving.fold_in import HeldOutUsers, new_item, new_user
from recbench.serving.one_list import best_items
from recbench.serving.recipe import Recipe
from recbench.serving.recommendations import Recommendations, as_frame, item_columns, tag_columns
from recbench.serving.similar import ItemSearch, Neighbors
from recbench.serving.user_scores import user_scores

if TYPE_CHECKING:
    import pandas as pd

    from recbench.blocks.memory import MemoryPlan
    from recbench.evaluation.protocol import Protocol

    Pairs: TypeAlias = pd.DataFrame | Iterable[tuple[Id, Id]]

Seen = Literal["masked", "allowed"]

_UNDO = {"log": np.exp, "log1p": np.expm1}


@dataclass(eq=False, repr=False)
class FittedModel:
    """Recommends, predicts and finds similar items, by the data's own ids.

    `recbench.fit`, `recbench.refit` and `recbench.load_model` return one. An id may be given as a
    number or as text, and an item or a tag also by its name. An unknown one raises
    `recbench.InputError`, except in a history. Ids come back as text, unless `recbench.fit` got
    them as numbers in a data frame or a sparse matrix.

    Attributes
    ----------
    name : str
        The model's name, such as "ease".
    params : dict
        Its parameters, with the tuned and automatic ones filled in.
    notes : list of str
        Remarks on the fit.
    caveat : str
        For a study's fit, the warning that it has not seen the held-out rows.
    trials : pandas.DataFrame or None
        The trials of the search, if `recbench.fit` tuned it.
    """

    name: str
    predictor: Predictor
    users: Catalog
    items: Catalog
    seen: sparse.csr_array  # users × items, ones on the training, validation and history pairs
    item_rule: SimilarityRule
    can_rate: bool
    clip_range: tuple[float, float] | None
    transform: str
    seed: int
    cold_start: ColdStart = None  # type: ignore[assignment]
    held_out: HeldOutUsers | None = None
    allows_seen: bool = False  # the study's lists could hold items that the user already has
    caveat: str = ""  # for a study's fit, which has not seen the held-out rows
    # Earlier releases saved these training pairs in place of `cold_start`; None: all of `seen`.
    positives: InitVar[sparse.csr_array | None] = None

    # These are not saved with the fields above.
    params: dict[str, Any] = field(default_factory=dict, init=False)
    notes: list[str] = field(default_factory=list, init=False)
    trials: "pd.DataFrame | None" = field(default=None, init=False)
    recipe: Recipe | None = field(default=None, init=False)  # for a predictor too large to save
    plan: "MemoryPlan | None" = field(default=None, init=False)  # of a fit in this process

    def __post_init__(self, positives: sparse.csr_array | None) -> None:
        if self.cold_start is None:
            pairs = self.seen if positives is None else positives
            popularity = np.bincount(pairs.indices, minlength=len(self.items))
            self.cold_start = ColdStart(np.diff(pairs.indptr) == 0, popularity)

    @classmethod
    def of(
        cls,
        name: str,
        predictor: Predictor,
        train: Training,
        item_rule: SimilarityRule,
        *,
        can_rate: bool,
        clip: bool,
        transform: str,
        seed: int,
        protocol: "Protocol | None" = None,
        recipe: Recipe | None = None,
    ) -> Self:
        """Assemble the model of a fit. `protocol` and `seed` are those that it is scored with."""
        from recbench.evaluation.protocol import FULL_RANKING

        protocol = protocol or FULL_RANKING
        model = cls(
            name=name,
            predictor=predictor,
            users=Catalog.of("user", train.users, with_tags=False),
            items=Catalog.of("item", train.items, with_tags=True),
            seen=protocol.seen(train),
            item_rule=item_rule,
            can_rate=can_rate,
            clip_range=value_range(train) if clip and can_rate else None,
            transform=transform,
            seed=seed,
            cold_start=ColdStart.of(predictor, train, protocol),
            allows_seen=protocol.allows_seen,
            held_out=HeldOutUsers.of(protocol, train, predictor),
        )
        model.recipe = recipe
        return model

    def as_saved(self) -> Self:
        """What a file holds: this model, with its recipe in the predictor's place if it has one."""
        return self if self.recipe is None else replace(self, predictor=self.recipe)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        params = ", ".join(f"{name}={value!r}" for name, value in self.params.items())
        sizes = f"{len(self.users):,} users and {len(self.items):,} items"
        return f"<{self.name}({params}), fitted on {sizes}>"

    def save(self, path: str | Path) -> None:
        """Write the model as one file, for `recbench.load_model`.

        Parameters
        ----------
        path
            It may be an earlier saved model, which is replaced, but no other file.
        """
        from recbench.serving.storage import write_model

        write_model(self, Path(path).expanduser())

    def recommend(
        self,
        user: Id | None = None,
        k: int = 20,
        *,
        friends: Ids | None = None,
        history: Ids | None = None,
        candidates: Ids | None = None,
        seen: Seen | None = None,
    ) -> Recommendations:
        """List the best items that one user does not have yet.

        Parameters
        ----------
        user
            A user of the data. For someone new, give `friends` or `history` in its place.
        k
            The length of the list. It is shorter if fewer items remain.
        friends
            Users of the data, whose scores are averaged.
        history
            The items that a new user has, oldest first and with repeats. Only a sequential model
            reads the order. Unknown items are left out, but at least one must be known.
        candidates
            If given, no other items are listed.
        seen
            "masked" leaves out the items that the user has, and "allowed" may list them. By
            default it is as in the study, or else "masked".

        Returns
        -------
        Recommendations
            Its `items` is a DataFrame of item, name and score, with the best first.
        """
        _check_k(k)
        allowed, scored = self._is_candidate(candidates), user_scores(self, user, friends, history)
        if self._masks(seen):
            allowed[scored.seen] = False
        left_out = f"Unknown items left out of the history: {len(scored.unknown):,}"
        items = best_items(scored.scores, allowed, k, self.seed, scored.row)
        return Recommendations(
            None if user is None else self.users.given_ids.item(scored.row),
            item_columns(self.items, items, scored.scores[items]),
            tag_columns(self.items, items),
            tag_columns(self.items, scored.own),
            scored.unknown,
            [*filter(None, [left_out * bool(scored.unknown), self.caveat])],
        )

    def recommend_all(
        self, k: int = 20, *, candidates: Ids | None = None, seen: Seen | None = None
    ) -> "Iterator[pd.DataFrame]":
        """List the best items for every user. The parameters are as in `recommend`.

        Returns
        -------
        iterator of pandas.DataFrame
            One for each block of users, with the columns user, rank, item, name and score.
        """
        from recbench.serving.all_lists import all_lists

        _check_k(k)
        among = None if candidates is None else self._is_candidate(candidates)
        masked = self.seen if self._masks(seen) else sparse.csr_array(self.seen.shape)
        lists = all_lists(self.ranker, masked, among, k, self.seed, self.plan)
        return (
            as_frame(
                {"user": self.users.given_ids[users], "rank": ranks}
                | item_columns(self.items, items, scores)
            )
            for users, ranks, items, scores in lists
        )

    def scores(
        self,
        user: Id | None = None,
        *,
        friends: Ids | None = None,
        history: Ids | None = None,
        candidates: Ids | None = None,
    ) -> "pd.Series":
        """Give the scores by which `recommend` ranks, for the same parameters.

        Returns
        -------
        pandas.Series
            By item: all items, or the `candidates` in their order. The user's own are among them.
        """
        items, scored = self.items.chosen(candidates), user_scores(self, user, friends, history)
        frame = as_frame(item_columns(self.items, items, scored.scores[items]))
        return frame.set_index("item")["score"]

    def score_pairs(self, pairs: "Pairs") -> "pd.DataFrame":
        """Give the score by which `recommend` ranks, for pairs that are given as to `predict`.

        Returns
        -------
        pandas.DataFrame
            The columns user, item and score, in the order of `pairs`.
        """
        ids, users, items = self._pairs(pairs)
        scores = _predict(self.with_held_out, users, items).astype(np.float64)
        if (is_cold := self.cold_start.is_cold[users]).any():  # the rule needs their whole rows
            scores[is_cold] = HistoryPredictor.predict(self.ranker, users[is_cold], items[is_cold])  # type: ignore[arg-type]
        return as_frame(ids | {"score": scores})

    def predict(self, pairs: "Pairs") -> "pd.DataFrame":
        """Predict ratings, clipped as they were in scoring.

        Parameters
        ----------
        pairs
            (user id, item id) tuples, or a pandas, Polars or Arrow table with those two columns.

        Returns
        -------
        pandas.DataFrame
            The columns user, item and prediction, in the order of `pairs`. Where the values were
            transformed, raw_prediction is in the units of the ratings file.
        """
        return self._predictions(self.predictor, *self._pairs(pairs))

    def predict_new_user(self, friends: Ids, items: Ids | None = None) -> "pd.DataFrame":
        """Predict the ratings of someone new, as the mean over their friends.

        Parameters
        ----------
        friends
            Users of the data.
        items
            The items to predict; by default, all.

        Returns
        -------
        pandas.DataFrame
            As from `predict`, without the column user.
        """
        predictor = new_user(self.predictor, self.users.find_all(friends))
        numbers = self.items.chosen(items)
        ids = {"item": self.items.given_ids[numbers]}
        return self._predictions(predictor, ids, np.zeros_like(numbers), numbers)

    def predict_new_item(self, tags: Ids, users: Ids | None = None) -> "pd.DataFrame":
        """Predict the ratings of a new item, as a weighted mean over the items with like tags.

        Parameters
        ----------
        tags
            The new item's tags.
        users
            The users to predict for; by default, all.

        Returns
        -------
        pandas.DataFrame
            As from `predict`, without the column item.
        """
        predictor = new_item(self.predictor, self._search.tag_similarities(self._tags(tags)))
        numbers = self.users.chosen(users)
        ids = {"user": self.users.given_ids[numbers]}
        return self._predictions(predictor, ids, numbers, np.zeros_like(numbers))

    def similar(
        self,
        item: Id | None = None,
        k: int = 5,
        by: Literal["similarity", "factors"] = "similarity",
        *,
        tags: Ids | None = None,
    ) -> Neighbors:
        """List the items that are nearest to one.

        Parameters
        ----------
        item
            An item of the data. For a new one, give its `tags` in its place.
        k
            The length of the list.
        by
            "similarity" takes the weights that an item-item model has learnt, or else the item
            similarity. "factors" takes the cosine of the item factors, as does an item with no
            tags or links.

        Returns
        -------
        Neighbors
            Its `items` is a DataFrame of item, name, score, shared_tags and other_tags.
        """
        _check_k(k)
        if tags is not None and item is None:
            return self._search.nearest(None, self._tags(tags), k, by)
        if tags is not None or item is None:
            raise InputError("give either an item or a new item's tags")
        number = self.items.find(item)
        return self._search.nearest(number, self.items.tags_of(number), k, by)

    def embeddings(self, of: Literal["item", "user"] = "item") -> "pd.DataFrame":
        """Give the vectors that the model has learnt.

        A factor model's score is the product of two of them, plus any offsets that it has.

        Parameters
        ----------
        of
            Whose vectors to give.

        Returns
        -------
        pandas.DataFrame
            The ids as its index, and the columns dim1, dim2 and so on. An id of which the model
            has learnt nothing has no row.
        """
        from recbench.serving.embeddings import embeddings_of

        return embeddings_of(self, of)

    def _masks(self, seen: Seen | None) -> bool:
        if seen not in (None, *get_args(Seen)):
            raise InputError(f'seen must be "masked" or "allowed", not {seen!r:.40}')
        return not self.allows_seen if seen is None else seen == "masked"

    @cached_property
    def with_held_out(self) -> Predictor:
        fitted = self.predictor.for_ranking()
        return fitted if self.held_out is None else self.held_out.added_to(fitted)

    @cached_property
    def ranker(self) -> Predictor:
        # Gives each user of the data the scores that their list was ranked by.
        return self.cold_start.applied_to(self.with_held_out)

    @cached_property
    def _search(self) -> ItemSearch:
        ratings = np.bincount(self.seen.indices, minlength=len(self.items))
        return ItemSearch(self.name, self.predictor, self.items, self.item_rule, ratings)

    def _is_candidate(self, candidates: Ids | None) -> np.ndarray:
        is_candidate = np.full(len(self.items), candidates is None)
        if candidates is not None:
            is_candidate[self.items.find_all(candidates)] = True
        return is_candidate

    def _tags(self, tags: Ids) -> np.ndarray:
        if self.items.tags is None:
            raise InputError(f"{self.name} was fitted with no item tags; add item_tags to [data]")
        return self.items.tags.find_all(tags)

    def _pairs(self, pairs: "Pairs") -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        from recbench.serving.pairs import pair_numbers

        users, items = pair_numbers(pairs, self.users, self.items)
        ids = {"user": self.users.given_ids[users], "item": self.items.given_ids[items]}
        return ids, users, items

    def _predictions(
        self, predictor: Predictor, ids: dict[str, np.ndarray], users: np.ndarray, items: np.ndarray
    ) -> "pd.DataFrame":
        if not self.can_rate:
            raise InputError(
                f"{self.name} ranks items and predicts no ratings; use recommend, or score_pairs "
                "(predict --scores)"
            )
        values = _predict(predictor, users, items)
        if self.clip_range is not None:
            values = values.clip(*self.clip_range)
        raw = {"raw_prediction": _UNDO[self.transform](values)} if self.transform in _UNDO else {}
        return as_frame(ids | {"prediction": values} | raw)


def _predict(predictor: Predictor, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    return predictor.predict(users, items) if len(users) else np.empty(0)


def _check_k(k: int) -> None:
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= k <= MAX_K:
        raise InputError(f"k must be a whole number from 1 to {MAX_K:,}, not {k!r:.40}")
