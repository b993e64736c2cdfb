from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench import registry
from recbench.common.errors import InputError
from recbench.data.dataset import Split
from recbench.data.splits.cold import ColdItem, ColdUser
from recbench.data.splits.kinds import Given, KFold, NoSplit, Random
from recbench.data.splits.leave_out import LeaveOut
from recbench.data.splits.temporal import Temporal
from recbench.data.training import training_of

seeds = st.integers(0, 10_000)
KINDS = [
    Random(seeds=[0, 3]),
    KFold(folds=3, seeds=[1, 2]),
    Temporal(),
    LeaveOut(n=2, seeds=[0, 1]),
    LeaveOut(pick="latest"),
    ColdItem(seeds=[0, 1]),
    ColdUser(),
]


def training(dataset, kind):
    return training_of(dataset, kind.make(dataset)[0])


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.describe())
@given(seed=seeds)
def test_each_split_divides_the_rows_without_looking_at_values(draw_dataset, kind, seed):
    dataset = draw_dataset(seed=seed)
    splits = kind.make(dataset)
    assert len({split.name for split in splits}) == len(splits) == kind.count(dataset)
    for split in splits:
        assert sorted([*split.train, *split.test]) == list(range(len(dataset.rows)))
        for side in split.train, split.test:
            assert side.dtype == np.int32 and (np.diff(side) > 0).all()
    changed = replace(dataset, rows=replace(dataset.rows, value=-dataset.rows.value))
    assert [s.digest for s in kind.make(changed)] == [s.digest for s in splits]


@pytest.mark.parametrize("name", registry.splits.names())
def test_registered_kinds_have_defaults_that_survive_a_dump(name):
    kind = registry.splits.get(name).parse({}, "[split]")
    assert kind.describe()
    assert type(kind).parse(kind.model_dump(mode="json"), "[split]") == kind


@given(seed=seeds, share=st.floats(0.05, 0.7))
def test_random_tests_on_the_head_of_numpys_permutation(draw_dataset, seed, share):
    dataset = draw_dataset()
    n = len(dataset.rows)
    (split,) = Random(test=share, seeds=[seed]).make(dataset)
    assert split.name == f"seed{seed}"
    assert set(split.test) == set(np.random.default_rng(seed).permutation(n)[: round(share * n)])


def test_kfold_tests_every_row_once_in_even_folds(draw_dataset):
    dataset = draw_dataset()
    folds = KFold(folds=4).make(dataset)
    assert [fold.name for fold in folds] == ["fold1", "fold2", "fold3", "fold4"]
    assert sorted(np.concatenate([f.test for f in folds])) == list(range(len(dataset.rows)))
    assert np.ptp([len(fold.test) for fold in folds]) <= 1


@given(seed=seeds, distinct=st.integers(2, 40), share=st.floats(0.01, 0.99))
def test_temporal_keeps_equal_times_together_and_comes_nearest_the_share(
    draw_dataset, seed, distinct, share
):
    dataset = draw_dataset(seed=seed, distinct_times=distinct)
    time = dataset.rows.time
    (split,) = Temporal(test=share).make(dataset)
    assert time[split.train].max() == split.cut < time[split.test].min()
    misses = [abs((time > cut).mean() - share) for cut in np.unique(time)[:-1]]
    assert abs(len(split.test) / len(time) - share) == pytest.approx(min(misses))


@pytest.mark.parametrize("cut", [86400, date(1970, 1, 2), "1970-01-02T01:00:00+01:00"])
def test_temporal_takes_a_cut_as_seconds_or_a_date(draw_dataset, cut):
    dataset = draw_dataset(distinct_times=200_000)
    kind = Temporal.parse({"cut": cut}, "[split]")
    (split,) = kind.make(dataset)
    assert split.cut == 86400
    assert np.array_equal(split.test, np.flatnonzero(dataset.rows.time > 86400))
    assert kind.describe().endswith("after the time 86400")


@given(seed=seeds, n=st.integers(1, 3), pick=st.sampled_from(["random", "latest"]))
def test_leave_out_takes_n_from_each_user_who_can_spare_them(draw_dataset, seed, n, pick):
    dataset = draw_dataset(n_users=30, density=0.25, seed=seed, distinct_times=5)
    rows = dataset.rows
    (split,) = LeaveOut(n=n, pick=pick).make(dataset)
    for user in np.unique(rows.user):
        kept, held = (rows.time[s][rows.user[s] == user] for s in (split.train, split.test))
        assert len(held) == (n if len(kept) + len(held) > n else 0)
        if pick == "latest" and len(held):
            assert kept.max() <= held.min()


def test_equal_latest_times_do_not_favour_high_ids(draw_dataset):
    dataset = draw_dataset(n_users=400, n_items=4, density=1, distinct_times=1)
    (split,) = LeaveOut(pick="latest").make(dataset)
    assert np.bincount(dataset.rows.item[split.test], minlength=4).min() > 70


@pytest.mark.parametrize("kind", [ColdItem, ColdUser])
@given(seed=seeds)
def test_cold_splits_hold_out_a_share_of_the_rated_whole(draw_dataset, kind, seed):
    dataset = draw_dataset(40, 40, density=0.05, seed=seed)
    owners = getattr(dataset.rows, kind.entity)
    (split,) = kind(test=0.3).make(dataset)
    assert not set(owners[split.train]) & set(owners[split.test])
    assert len(set(owners[split.test])) == round(0.3 * len(set(owners)))


def test_given_returns_the_data_sets_folds_or_the_named_ones(draw_dataset):
    dataset = draw_dataset()
    folds = tuple(replace(s, name=f"u{n}") for n, s in enumerate(KFold().make(dataset), 1))
    dataset = replace(dataset, folds=folds)
    assert Given().make(dataset) == list(folds)
    assert Given(names=["u2"]).make(dataset) == [folds[1]]
    assert Given(names=["u2"]).count(dataset) == 1
    with pytest.raises(InputError, match="unknown fold 'U1'; did you mean 'u1'"):
        Given(names=["U1"]).make(dataset)
    empty = Split("empty", folds[0].train, np.empty(0, np.int32))
    with pytest.raises(InputError, match=r"'empty'.*no test rows"):
        Given().make(replace(dataset, folds=(empty,)))


def test_none_trains_on_everything(draw_dataset):
    dataset = draw_dataset()
    (split,) = NoSplit().make(dataset)
    assert (len(split.train), len(split.test)) == (len(dataset.rows), 0)


@pytest.mark.parametrize(
    ("kind", "times", "message"),
    [
        (Random(test=0.001), 9, "no test rows"),
        (Random(test=0.999), 9, "no training rows"),
        (KFold(folds=500), 9, "no test rows"),
        (LeaveOut(n=15), 9, "no test rows"),
        (ColdUser(test=0.01), 9, "no test rows"),
        (Temporal(cut=-1), 9, "no training rows"),
        (Temporal(), 1, "same time"),
        (Temporal(), 0, "time column"),
        (LeaveOut(pick="latest"), 0, "time column"),
        (Given(), 9, "needs folds"),
    ],
)
def test_a_split_that_the_data_cannot_give_is_refused(draw_dataset, kind, times, message):
    with pytest.raises(InputError, match=message):
        kind.make(draw_dataset(distinct_times=times))


@pytest.mark.parametrize(
    ("kind", "table", "message"),
    [
        (Random, {"seeds": list(range(1001))}, "1,000"),
        (Random, {"seeds": []}, "from 1"),
        (Random, {"seeds": [1, 1]}, "twice"),
        (Random, {"seeds": [-1]}, "seeds"),
        (Random, {"test": 20}, "less than 1"),
        (Random, {"test": float("nan")}, "test"),
        (Random, {"seed": 1}, "did you mean 'seeds'"),
        (KFold, {"folds": 600, "seeds": [0, 1]}, "1,200 splits"),
        (Temporal, {"cut": 5, "test": 0.1}, "not both"),
        (Temporal, {"cut": "last week"}, "cut"),
        (Temporal, {"cut": float("nan")}, "cut: give a date"),
        (Temporal, {"cut": True}, "cut: give a date"),
        (LeaveOut, {"pick": "latest", "seeds": [0, 1]}, "one seed"),
    ],
)
def test_bad_settings_are_refused(kind, table, message):
    with pytest.raises(InputError, match=message):
        kind.parse(table, "[split]")


@pytest.mark.parametrize("folds", [None, 3])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.describe())
def test_inner_splits_stay_in_training_and_mirror_the_outer_kind(draw_dataset, kind, folds):
    train = training(draw_dataset(30, 30), kind)
    rows = train.rows
    inner = kind.inner(train, folds=folds, holdout=0.25, seed=0)
    assert len(inner) == (1 if getattr(kind, "pick", "") == "latest" else folds or 1)
    assert len({split.digest for split in inner}) == len(inner)
    for split in inner:
        assert not set(split.train) & set(split.test)
        assert max(*split.train, *split.test) < len(rows)
        if isinstance(kind, Temporal):
            assert rows.time[split.train].max() == split.cut < rows.time[split.test].min()
        elif isinstance(kind, LeaveOut):
            assert set(np.bincount(rows.user[split.test])) == {kind.n}
        elif isinstance(kind, ColdItem | ColdUser):
            owners = getattr(rows, kind.entity)
            assert not set(owners[split.train]) & set(owners[split.test])
        else:
            assert len(split.test) == pytest.approx(len(rows) / (folds or 4), abs=1)


def test_inner_splits_are_random_where_the_outer_kind_cannot_be_repeated(draw_dataset):
    kind = LeaveOut()
    train = training(draw_dataset(50, 2, density=1), kind)
    (split,) = kind.inner(train, folds=None, holdout=0.2, seed=0)
    assert len(split.test) == 10
    assert kind.describe_inner(train, folds=None, holdout=0.2, seed=0).startswith("random 80/20")


def test_too_few_rows_to_tune_on_are_refused(draw_dataset):
    train = training(draw_dataset(1, 2, density=1), NoSplit())
    with pytest.raises(InputError, match="2 training rows of split 'all' are too few"):
        NoSplit().inner(train, folds=3, holdout=0.2, seed=0)
