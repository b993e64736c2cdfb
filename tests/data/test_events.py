"""A split by time divides events, and repeats are merged on each side alone."""

from collections import defaultdict
from io import BytesIO
from statistics import fmean

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from recbench.common.errors import InputError
from recbench.data.splits.export import split_files
from recbench.data.splits.held_out_users import HeldOutUsers
from recbench.data.splits.kinds import Random
from recbench.data.splits.leave_out import LeaveOut
from recbench.data.splits.per_user import PerUser
from recbench.data.splits.temporal import Temporal
from recbench.data.training import training_of

RULES = {
    "error": lambda values: values[0],
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "mean": fmean,
    "sum": sum,
}
PREPARATIONS = [{}, {"transform": "log1p"}, {"zeros": "unrated"}, {"binarize": True}]
KINDS = [
    Temporal(cut=50),
    Temporal(test=0.3),
    LeaveOut(n=2, pick="latest"),
    PerUser(test=0.3, pick="latest"),
    PerUser(test=0.2, validation=0.2, pick="latest"),
    HeldOutUsers(test=0.4, pick="latest"),
]
IDS, VALUES = st.integers(0, 3), st.integers(0, 5)
LOGS = st.lists(
    st.tuples(IDS, IDS, VALUES, st.integers(1, 99)),
    min_size=14,
    max_size=30,
    unique_by=lambda event: event[3],
)


def frame(events):
    return pd.DataFrame(events, columns=["user", "item", "rating", "timestamp"])


def agreeing(events):
    """As `duplicates = "error"` requires."""
    return [(user, item, (user + item) % 4, time) for user, item, _, time in events]


def listed(source, rows):
    users, items = source.users.ids[rows.user], source.items.ids[rows.item]
    return list(zip(users, items, rows.raw.tolist(), rows.time.tolist(), strict=True))


def seen_by_models(data, kind):
    """The training rows and tags, and both sides of each of tuning's splits."""
    train = training_of(data, kind.make(data)[0])
    parts = [listed(train, train.rows)]
    if len(set(train.rows.raw[train.is_rated(train.rows)])) > 1:  # else the data may be implicit
        parts.append([train.implicit, *train.rows.value, *train.is_positive(train.rows)])
    for folds in (None, 2):
        for inner in kind.inner(train, folds=folds, holdout=0.3, seed=0):
            parts.append(listed(train, training_of(train, inner).rows))
            parts.append(listed(train, train.take(inner.test)))
    return parts


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.describe())
@settings(max_examples=8)
@given(log=LOGS, keys=st.sampled_from(PREPARATIONS), data=st.data())
def test_events_after_the_cut_never_change_training_or_tuning(load, kind, rule, log, keys, data):
    def loaded(events):
        events = agreeing(events) if rule == "error" else events
        return load(frame(events), events=True, duplicates=rule, **{"zeros": "value"} | keys)

    try:
        before = loaded(log)
        expected = seen_by_models(before, kind)
    except InputError:  # too few rows on some side
        assume(False)
    every_event = before.rows if before.events is None else before.events.rows
    past = set(every_event.time[kind.make(before)[0].train])
    # A share is a share of the events, so only a fixed cut lets their number change too.
    changed = [
        event if event[3] in past else (event[0], data.draw(IDS), data.draw(VALUES), event[3])
        for event in log
    ]
    if getattr(kind, "cut", None):
        changed += data.draw(st.lists(st.tuples(IDS, IDS, VALUES, st.integers(51, 99))))
    try:
        after = loaded(changed)
        kind.make(after)
    except InputError:  # the only positive value is now held out
        assume(False)
    assert seen_by_models(after, kind) == expected


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["first", "last", "mean", "sum"])
@settings(max_examples=15)
@given(log=LOGS, future=st.lists(st.tuples(IDS, IDS, VALUES, st.integers(51, 99))))
def test_a_threshold_judges_each_side_alone(load, rule, log, future):
    kind, keys = Temporal(cut=50), {"duplicates": rule, "binarize": 3, "zeros": "value"}
    try:
        before, after = (load(frame(rows), events=True, **keys) for rows in (log, log + future))
        expected = seen_by_models(before, kind)
        kind.make(after)
    except InputError:
        assume(False)
    assert seen_by_models(after, kind) == expected


@given(LOGS, st.sampled_from(list(RULES)[1:]), st.sampled_from([False, 3]))
@settings(max_examples=40)
def test_each_side_matches_a_plain_reference(load, triples, log, rule, least):
    def merged(events):
        values = defaultdict(list)
        for user, item, value, _ in sorted(events, key=lambda event: event[3]):
            values[str(user), str(item)].append(value)
        pairs = [(*pair, RULES[rule](values[pair])) for pair in sorted(values)]
        return [row for row in pairs if row[2] >= least]

    train, test = merged(e for e in log if e[3] <= 50), merged(e for e in log if e[3] > 50)
    assume(merged(log) and test and any(value for *_, value in train))
    data = load(frame(log), events=True, duplicates=rule, binarize=least, zeros="value")
    (split,) = Temporal(cut=50).make(data)
    assert (triples(data, split.train), triples(data, split.test)) == (train, test)
    assert (triples(data), data.count(split.train)) == (merged(log), len(train))


@pytest.mark.parametrize(("rule", "kept"), [("first", [4, 7]), ("last", [1, 8])])
def test_first_and_last_go_by_time_and_then_by_row(load, rule, kept):
    log = [(1, 1, 1, 30), (1, 1, 4, 10), (1, 1, 2, 20), (2, 1, 7, 5), (2, 1, 8, 5)]
    assert load(frame(log), duplicates=rule).rows.raw.tolist() == kept


PLAYS = [(1, 1, 1, 1), (1, 1, 1, 2), (2, 1, 1, 3), (2, 2, 1, 4), (1, 1, 1, 8), (1, 2, 1, 9)]


def test_a_repeat_is_tested_but_is_no_new_item(load):
    data = load(frame(PLAYS), events=True, duplicates="sum")
    (split,) = Temporal(cut=5).make(data)
    assert training_of(data, split).is_new(data.take(split.test)).tolist() == [False, True]
    files = dict(split_files(data, [split]))
    values = [pd.read_csv(BytesIO(files[f"temporal/{p}.csv"])).value for p in ("train", "test")]
    assert [column.tolist() for column in values] == [[2, 1, 1], [1, 1]]


def test_a_later_repeat_takes_no_tag_out_of_training(load):
    tags = pd.DataFrame({"item": [1, 2], "tag": ["early", "late"], "user": [1, 1]})
    data = load(frame(PLAYS), events=True, item_tags={"path": tags, "columns": [0, 1]})
    kept = training_of(data, Temporal(cut=5).make(data)[0]).items.tags
    assert kept.ids[kept.tag].tolist() == ["early"]


def test_k_core_counts_distinct_pairs_over_the_whole_log(load):
    log = [*PLAYS, (3, 1, 1, 1), (3, 1, 1, 2), (3, 1, 1, 7)]
    data = load(frame(log), events=True, k_core=2)
    assert (data.users.ids.tolist(), len(data.events.rows)) == (["1", "2"], len(PLAYS))


def test_a_row_written_twice_stays_on_one_side(load, triples):
    data = load(frame([(1, 1, 2, 1), (1, 2, 5, 2), (1, 2, 5, 2)]), events=True)
    (split,) = LeaveOut(pick="latest").make(data)
    assert triples(data, split.train) == [("1", "1", 2)]


@given(LOGS)
@settings(max_examples=10)
def test_other_splits_keep_a_pairs_events_together(load, triples, log):
    keys = {"duplicates": "sum", "zeros": "value"}
    with_events, without = (load(frame(log), events=keep, **keys) for keep in (True, False))
    assume(len(without.rows) > 4 and without.rows.raw.all())
    (one,), (other,) = Random().make(with_events), Random().make(without)
    assert triples(with_events, one.train) == triples(without, other.train)
    assert triples(with_events, one.test) == triples(without, other.test)


def test_data_with_no_repeats_keeps_no_events_and_its_hash(load):
    table = frame([(1, 1, 2, 1), (1, 2, 5, 2), (2, 1, 3, 3)])
    data = load(table, events=True)
    assert (data.events, data.digest) == (None, "2174533db722a5a4d557b5d2f8a2847e")


def test_ids_that_a_filter_reorders_keep_their_events_in_order(load, triples):
    log = [("10", 1, 1, 1), ("10", 1, 2, 9), ("9", 1, 3, 9), ("9", 1, 4, 1), ("x", 2, 5, 1)]
    data = load(frame(log), events=True, order=True, duplicates="last", k_core={"items": 2})
    assert triples(data) == [("9", "1", 3), ("10", "1", 2)]
    assert data.log.place.tolist() == [0, 1, 0, 1]
