"""Says in plain clauses who is ranked among what, for captions and a paper's protocol."""

from collections.abc import Iterator, Sequence

import numpy as np

from recbench.common.bands import map_bands, occurrences, positions_of, take
from recbench.data.catalog.sequential import SEQUENTIAL
from recbench.data.dataset import Dataset, Rows, Split
from recbench.data.splits.leave_out import rows_per_user
from recbench.data.splits.negatives import with_negatives
from recbench.data.training import training_of
from recbench.study.file.source import Study

AFFECTS_RESULTS = False


def describe_protocol(study: Study, dataset: Dataset, splits: Sequence[Split]) -> str:
    """Empty if nothing is ranked and every user can be tested."""
    spec, clauses = study.spec.evaluate, []
    cold = " with no training row" * (spec.items == "cold")
    if spec.new_users:
        clauses.append("test users are folded in from their histories")
    if spec.n_negatives:
        clauses.append(
            f"test items{cold} are ranked among {spec.negatives_text} per user, so scores do not "
            "compare with full rankings"
        )
    elif spec.k:
        clauses.append(f"all {'unseen ' * (spec.seen == 'masked')}items{cold} are ranked")
    if spec.seen == "allowed":
        clauses.append("an item that the user already has may be listed, and may be a hit")
    if spec.gain == "value":
        clauses.append("NDCG takes the test values as its gains")
    if dataset.negatives is not None and len(splits) == 1 and len(splits[0].test):
        clauses += with_negatives(splits[0], dataset.negatives, dataset)[1]
    counts, sampled = rows_per_user(dataset), spec.n_negatives * (not spec.negatives_are_given)
    unseen = len(dataset.items) - counts[counts > 0] * (spec.seen == "masked")
    if short := int(np.count_nonzero(unseen < sampled)):
        clauses.append(f"{_users_have(short)} fewer unseen items than that")
    if splits[0].continues:
        clauses += _of_next_item(study, dataset, splits[0])
    if too_few := study.split_kind.too_few_rows(dataset):
        clauses.append(f"{_users_have(too_few)} too few rows to be tested")
    return "; ".join(clauses)


def _of_next_item(study: Study, dataset: Dataset, split: Split) -> Iterator[str]:
    assert split.history is not None
    train, data = training_of(dataset, split), study.spec.data
    test, history = dataset.log.take(split.test), dataset.log.take(split.history)
    if len(history):
        yield ("events that are not trained on are folded in at test time, by each model that can")
    if not (data.ratings.row_order if data.ratings else data.name in SEQUENTIAL):
        share = _tied(dataset.log, test, len(dataset.users)) / len(test)
        yield f"{100 * share:.3g}% of the test events have the same time as the one before"
    is_unknown = train.for_model(rates=False).item_counts == 0
    if unknown := occurrences(history.item, len(is_unknown))[is_unknown].sum():
        yield f"{_events(unknown)} left out of the histories, since no model has learnt their items"
    repeats = int(np.count_nonzero(~train.is_new(test, history)))
    if repeats and study.spec.evaluate.seen == "masked":
        yield f"{_events(repeats)} left out of the test, since the user already has the item"


def _tied(log: Rows, test: Rows, n_users: int) -> int:
    """How many test events, one a user, have the time of that user's event before."""
    assert test.place is not None and log.place is not None and log.exact_time is not None
    place, time = np.full(n_users, -1), np.zeros(n_users, log.exact_time.dtype)
    place[test.user], time[test.user] = test.place - 1, test.exact_time
    before = positions_of(map_bands(lambda user, at: at == place[user], log.user, log.place))
    return int(np.count_nonzero(take(log.exact_time, before) == time[take(log.user, before)]))


def _events(count: int) -> str:
    return "1 event is" if count == 1 else f"{count:,} events are"


def _users_have(count: int) -> str:
    return "1 user has" if count == 1 else f"{count:,} users have"
