"""Zeros, labels and values that are all equal."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recbench.common.errors import InputError
from recbench.data.dataset import Split
from recbench.data.splits.export import split_files
from recbench.data.splits.kinds import Given, NoSplit, Random
from recbench.data.training import training_of

MOSTLY_UNRATED = [0, 7, 0, 0, 9, 0, -2, 0]


def frame(values):
    at = np.arange(len(values))
    return pd.DataFrame({"user": at // 2, "item": at % 2, "value": values})


def whole(data):
    return training_of(data, NoSplit().make(data)[0])


def fitted(train, rates):
    return train.for_model(rates=rates).rows.raw.tolist()


@pytest.mark.parametrize("keys", [{}, {"binarize": True}, {"transform": "log1p"}, {"k_core": 2}])
def test_many_zeros_on_a_scale_need_a_meaning(keys, load):
    with pytest.raises(InputError, match=r'62% of the values are 0.*`zeros = "unrated"`'):
        load(frame(MOSTLY_UNRATED), **keys)


@pytest.mark.parametrize("values", [[0, 0, 1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 2, 0]])
def test_a_quarter_of_zeros_or_three_values_need_none(values, load):
    assert fitted(whole(load(frame(values))), rates=True) == values


def test_unrated_rows_are_positives_and_never_fitted_as_ratings(load):
    as_values, data = (load(frame(MOSTLY_UNRATED), zeros=z) for z in ("value", "unrated"))
    assert fitted(whole(as_values), rates=True) == MOSTLY_UNRATED
    assert fitted(whole(as_values), rates=False) == [7, 9]
    assert fitted(whole(data), rates=True) == [7, 9, -2]
    assert fitted(whole(data), rates=False) == [0, 7, 0, 0, 9, 0, 0]
    assert data.digest != as_values.digest
    (inner,) = Random().inner(whole(data), folds=None, holdout=0.1, seed=0)
    assert 0 not in fitted(training_of(whole(data), inner), rates=True)


def test_the_key_changes_no_hash_where_it_changes_no_result(load):
    table = frame([1, 2, 3, 4])
    assert len({load(table, zeros=z).digest for z in (None, "value", "unrated")}) == 1


def test_unrated_rows_pass_transforms_thresholds_and_cores(load):
    table = frame([0, 7, 0, 0, 9, 2])
    logs = whole(load(table, zeros="unrated", transform="log", k_core=2))
    assert len(logs.rows) == 6
    np.testing.assert_allclose(logs.for_model(rates=True).rows.value, np.log([7, 9, 2]))
    liked = whole(load(table, zeros="unrated", binarize=5))
    assert fitted(liked, rates=True) == fitted(liked, rates=False) == [0, 7, 0, 0, 9]


@pytest.mark.parametrize("rule", ["error", "first", "last", "mean"])
def test_an_unrated_row_yields_to_a_rating_of_its_pair(rule, write, load):
    name = write("1,1,0\n1,1,8\n1,1,0\n1,2,0\n1,2,0\n2,1,3\n")
    assert load(name, zeros="unrated", duplicates=rule).rows.raw.tolist() == [8, 0, 3]


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ([1, 1, 1, 1], {}),
        ([5, 5, 5, 5], {"transform": "log"}),
        ([0, 0, 0, 0], {}),
        ([0, 0, 0, 0], {"zeros": "unrated"}),
        ([0, 3, 3, 0], {"zeros": "unrated"}),
        ([2, 2, 2, 2, 5], {"k_core": 2}),
    ],
)
def test_values_that_are_all_equal_are_implicit_feedback(values, keys, load):
    data = load(frame(values), **keys)
    assert (data.implicit, data.transform) == (True, "none")
    assert whole(data).for_model(rates=False).rows.value.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("binarize", [False, True])
def test_a_non_click_is_no_positive(binarize, load):
    data = load(frame([1, 0, 1, -1]), binarize=binarize)
    train = whole(data)
    assert train.is_positive(data.rows).tolist() == [True, False, True, False]
    assert fitted(train, rates=False) == [1, 1]
    assert fitted(train, rates=True) == ([1, 1] if binarize else [1, 0, 1, -1])


def test_on_a_scale_with_nothing_above_zero_every_row_is_a_positive(load):
    assert fitted(whole(load(frame([-1, -3, 0]))), rates=False) == [-1, -3, 0]


def test_a_split_that_leaves_nothing_to_fit_is_refused(load):
    data = load(frame([0, 0, 1, 0]))
    split = Split("odd", np.array([0, 1]), np.array([2, 3]))
    with pytest.raises(InputError, match="holds out every row whose value is above 0"):
        Given().make(replace(data, folds=(split,)))
    unrated = training_of(load(frame([0, 0, -1, -2]), zeros="unrated"), split)
    with pytest.raises(InputError, match="every training row of split 'odd' is unrated"):
        unrated.for_model(rates=True)


@pytest.mark.parametrize(
    ("keys", "exported"),
    [({"binarize": True}, [1, 0, 1, 1]), ({"zeros": "unrated"}, [1, np.nan, 2, 3])],
)
def test_an_export_passes_off_no_zero_as_a_click_or_a_rating(keys, exported, load):
    data = load(frame([1, 0, 2, 3]), **keys)
    content = dict(split_files(data, NoSplit().make(data)))["all/train.csv"]
    np.testing.assert_array_equal(pd.read_csv(io.BytesIO(content))["value"], exported)
