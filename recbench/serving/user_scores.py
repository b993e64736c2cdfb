"""One user's scores of all items: by id, from friends or from a history."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recbench.common.errors import InputError
from recbench.serving.catalog import Id, Ids
from recbench.serving.fold_in import from_history, new_user

if TYPE_CHECKING:
    from recbench.serving.model import FittedModel


class UserScores(NamedTuple):
    """What one known or new user's list is made from."""

    scores: np.ndarray  # of all items
    row: int  # the user's number, which seeds the order of ties; 0 for a new user
    seen: np.ndarray  # the items that the list leaves out
    own: np.ndarray  # the items whose tags are shown beside the list
    unknown: list[str]  # the items of a history that were left out


def user_scores(
    model: "FittedModel", user: Id | None, friends: Ids | None, history: Ids | None
) -> UserScores:
    if sum(given is not None for given in (user, friends, history)) != 1:
        raise InputError("give either a user, or a new user's history or friends")
    predictor, row, unknown = model.predictor.for_ranking(), 0, list[str]()
    if user is not None:
        predictor, row = model.ranker, model.users.find(user)
        seen = own = model.seen[[row]].indices
    elif history is not None:
        items, unknown = model.items.known_among(history)
        seen = own = np.unique(items)
        popularity = model.cold_start.popularity
        if predictor.reads_order:
            unknown += model.items.ids[items[popularity[items] == 0]].tolist()
        if (folded := from_history(predictor, items, popularity)) is None:
            raise InputError(
                f"{model.name} cannot score a new user from a history; give friends, or use a "
                "top-N model such as item-knn or ease"
            )
        predictor = folded
    else:
        people = model.users.find_all(friends)
        if model.held_out is not None and model.held_out.is_held_out[people].any():
            predictor = model.with_held_out
        predictor, seen = new_user(predictor, people), np.empty(0, np.int32)
        own = np.unique(model.seen[people].indices)
    scores = np.asarray(predictor.score_users(np.array([row], np.int32)))[0]
    return UserScores(scores, row, seen, own, unknown)
