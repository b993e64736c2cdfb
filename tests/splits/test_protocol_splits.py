import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from recbench.common.errors import InputError
from recbench.data.splits.export import split_files
from recbench.data.splits.held_out_users import HeldOutUsers
from recbench.data.splits.leave_out import LeaveOut
from recbench.data.splits.negatives import sample_negatives
from recbench.data.splits.per_user import PerUser
from recbench.data.training import training_of
from recbench.evaluation.protocol import candidates_of
from recbench.evaluation.spec import EvaluateSpec
from recbench.study.file.source import find_study
from tests.support import generators

seeds, picks = st.integers(0, 999), st.sampled_from(["random", "latest"])


def times_by_user(data, part):
    rows = data.rows.take(np.empty(0, int) if part is None else part)
    return [rows.time[rows.user == user] for user in range(len(data.users))]


def are_in_order(*parts):
    return (np.diff(np.concatenate([np.sort(part) for part in parts])) >= 0).all()


@given(seeds, picks, st.sampled_from([0.2, 0.5, 0.6]), st.sampled_from([0, 0.3]))
def test_per_user_takes_rounded_shares_and_leaves_a_training_row(
    draw_dataset, seed, pick, test, validation
):
    data = draw_dataset(n_users=40, density=0.25, seed=seed, distinct_times=5)
    kind = PerUser(test=test, validation=validation, pick=pick, seeds=[seed])
    (split,) = kind.make(data)
    assert (split.validation is None) == (validation == 0)
    parts = (times_by_user(data, part) for part in (split.train, split.validation, split.test))
    untested = 0
    for n, (train, valid, tested) in zip(
        np.bincount(data.rows.user), zip(*parts, strict=True), strict=False
    ):
        if n:
            assert len(tested) == min(round(test * n), n - 1)
            assert len(valid) == min(round(validation * n), n - 1 - len(tested))
            assert len(train) == n - len(tested) - len(valid)
            assert pick == "random" or are_in_order(train, valid, tested)
            untested += not len(tested)
    assert kind.too_few_rows(data) == untested


@given(seeds, picks, st.sampled_from([0.05, 0.5, 0.95]))
def test_held_out_users_leave_training_whole(draw_dataset, seed, pick, history):
    data = draw_dataset(n_users=40, density=0.2, seed=seed)
    kind, counts = HeldOutUsers(test=0.3, history=history, pick=pick), np.bincount(data.rows.user)
    (split,) = kind.make(data)
    every_row = np.concatenate([split.train, split.history, split.test])
    assert sorted(every_row) == list(range(len(data.rows)))
    users = np.unique(data.rows.user[split.test])
    assert len(users) == round(0.3 * np.count_nonzero(counts > 1))
    assert not training_of(data, split).user_counts[users].any()
    given_times, test_times = times_by_user(data, split.history), times_by_user(data, split.test)
    for user in users:
        assert len(given_times[user]) == np.clip(round(history * counts[user]), 1, counts[user] - 1)
        assert pick == "random" or are_in_order(given_times[user], test_times[user])
    assert kind.too_few_rows(data) == np.count_nonzero(counts == 1)


@pytest.mark.parametrize("folds", [None, 3])
def test_inner_splits_follow_the_protocol(draw_dataset, folds):
    data, how = draw_dataset(n_users=40), {"folds": folds, "holdout": 0.25, "seed": 0}
    for kind in HeldOutUsers(history=0.5), PerUser():
        train = training_of(data, kind.make(data)[0])
        parts = kind.inner(train, **how)
        assert len(parts) == (folds or 1)
        for part in parts:
            trained = training_of(train, part).user_counts[train.rows.user[part.test]] > 0
            assert trained.all() if isinstance(kind, PerUser) else not trained.any()
            assert (part.history is None) == isinstance(kind, PerUser)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test": 0.5, "validation": 0.5}, "add up to less than 1"),
        ({"pick": "latest", "seeds": [0, 1]}, "one seed"),
        ({"validation": 0.001}, "no user has enough rows"),
        ({"test": 0.001}, "no test rows"),
    ],
)
def test_bad_shares_are_refused(draw_dataset, keys, message):
    with pytest.raises(InputError, match=message):
        PerUser.parse(keys, "[split]").make(draw_dataset())


@given(generators, st.integers(1, 12))
def test_negatives_are_distinct_unseen_items_of_the_pool(generator, count):
    taken, allowed = (
        generator.random((6, 14)) < generator.random((6, 1)),
        generator.random(14) < 0.8,
    )
    users, matrix = np.array([0, 2, 3, 5]), sparse.csr_array(taken)
    drawn = sample_negatives(matrix, users, np.flatnonzero(allowed), count, 1).toarray()
    free = ~taken & allowed
    assert drawn.max(initial=0) <= 1 and not drawn[~free].any() and not drawn[[1, 4]].any()
    assert (drawn.sum(axis=1) == np.minimum(free.sum(axis=1), count))[users].all()


def test_negatives_are_uniform():
    taken = sparse.csr_array(np.tile([1, 1, 0, 0, 1, 0, 0, 0, 1, 0], (3000, 1)))
    times = sample_negatives(taken, np.arange(3000), np.arange(10), 2, 0).sum(axis=0)
    assert (
        np.count_nonzero(times) == 6
        and stats.chisquare(times[times > 0].astype(float)).pvalue > 0.01
    )


def test_the_export_holds_histories_and_candidates(draw_dataset):
    data, spec = draw_dataset(n_items=30), EvaluateSpec(negatives=3)
    splits = HeldOutUsers(test=0.5).make(data)
    files = dict(split_files(data, splits, lambda split: candidates_of(data, spec, 0, split)))
    train, history, test, candidates = (
        {*pd.read_csv(io.BytesIO(files[f"seed0/{name}.csv"]))[["user", "item"]].itertuples(False)}
        for name in ("train", "history", "test", "candidates")
    )
    assert len(train | history | test) == len(data.rows)
    assert test < candidates and not candidates & (history | train)
    assert len(candidates) == len(test) + 3 * 6
    assert candidates_of(data, EvaluateSpec(), 0, LeaveOut().make(data)[0]) is None


@pytest.fixture
def fold_with(tmp_path):
    (tmp_path / "train.csv").write_text("user,item\na,w\na,x\nb,w\nb,y\nc,x\nc,y\nc,z\nc,w\n")
    (tmp_path / "test.csv").write_text("user,item\na,y\nb,x\n")

    def load(text, data=(), more=(), **file):
        (tmp_path / "negatives.txt").write_text(text)
        plain = {part: str(tmp_path / f"{part}.csv") for part in ("train", "test")}
        fold = plain | {"negatives": {"path": str(tmp_path / "negatives.txt"), **file}}
        table = {"data": dict(data), "split": {"folds": [fold, *(plain for _ in more)]}}
        return find_study(table).load(None, 2**30, 1)

    return load


@pytest.mark.parametrize(
    ("text", "file"),
    [
        ("user,item\na,z\na,y\na,w\nb,z\nc,x\n", {}),
        ("a z y w\nb z\n", {"format": "lists"}),
        ("(a,y)\tz\ty\tw\n(b,x)\tz\n", {}),
        ("(a,y)\tz\ty\tw\n(b,x)\tz\n", {"format": "lists"}),
    ],
)
def test_a_file_of_negatives_in_each_form(fold_with, text, file):
    data = fold_with(text, **file)
    candidates = candidates_of(data, EvaluateSpec(), 0, data.folds[0])
    assert candidates.toarray().tolist() == [[0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]]
    assert any("1 negatives left out, that the user has a training" in n for n in data.notes)
    assert candidates_of(data, EvaluateSpec(negatives=False), 0, data.folds[0]) is None
    assert data.folds[0].digest != fold_with("user,item\na,z\nb,z\n").folds[0].digest


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,item\na,z\n", {}, "no unseen item for 1 of the test users .* 'b'"),
        ("user,item\na,z\nb,Z\n", {}, "line 3: the item 'Z' is in none"),
        ("user,item\na,z\nb,z\n", {"more": [1]}, "every fold or for none"),
        ("1 2 3\n2 3 4\n", {}, 'format = "lists"'),
        ("user,item\na,z\nb,z\n", {"data": {"k_core": 2}}, "no unseen item for 2"),
    ],
)
def test_bad_negatives_are_refused(fold_with, text, options, message):
    with pytest.raises(InputError, match=message):
        fold_with(text, **options)


@pytest.mark.parametrize("count", [0, -1, True, 1.5, "99", 10_001])
def test_a_bad_number_of_negatives_is_refused(count):
    with pytest.raises(InputError, match="negatives: give a whole number from 1 to 10,000"):
        EvaluateSpec.parse({"negatives": count}, "[evaluate]")


@pytest.mark.parametrize("count", [1, 30, 200, 201, 10**9])
def test_negatives_are_those_that_choice_draws_for_one_user_after_another(count, monkeypatch):
    monkeypatch.setattr("recbench.data.splits.negatives._DRAWN_AT_ONCE", 400)
    rng = np.random.default_rng(count)
    taken = rng.random((40, 500)) < rng.choice([0, 0.3, 0.95, 1], (40, 1))
    users, pool = (np.flatnonzero(rng.random(size) < 0.8) for size in taken.shape)
    expected, generator = np.zeros(taken.shape), np.random.default_rng(7)
    for user in users:
        free = pool[~taken[user, pool]]
        size = min(count, len(free))
        expected[user, generator.choice(free, size, replace=False, shuffle=False)] = 1
    drawn = sample_negatives(sparse.csr_array(taken), users, pool, count, 7)
    assert drawn.has_canonical_format and np.array_equal(drawn.toarray(), expected)
