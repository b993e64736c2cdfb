"""No fit can change another's input."""

import copy
import pickle
from dataclasses import is_dataclass

import numpy as np
import pytest
from scipy import sparse

from recbench.common.hashing import digest
from recbench.data.splits.kinds import Random
from recbench.data.training import training_of

CACHED = ("user_counts", "item_counts", "tag_matrix")


@pytest.fixture
def parts(load, write):
    data = load(name="synthetic", options={"scale": 0.004}, user_features=write("1,5\n2,7\n"))
    (split,) = Random().make(data)
    return data, split, training_of(data, split)


def objects_in(value):
    """Every dataclass, sparse matrix and array that can be reached, cached ones included."""
    if is_dataclass(value) or sparse.issparse(value):
        for name in CACHED:
            getattr(value, name, None)
        for inner in list(vars(value).values()):
            yield from objects_in(inner)
    if is_dataclass(value) or sparse.issparse(value) or isinstance(value, np.ndarray):
        yield value


def content(*values):
    return digest([each for value in values for each in objects_in(value)])


@pytest.mark.parametrize("rates", [True, False])
def test_whatever_a_model_does_to_its_input_stays_there(parts, rates):
    data, _, train = parts
    before = content(data, train, train.for_model(rates=rates))
    for each in list(objects_in(train.for_model(rates=rates))):
        if not isinstance(each, np.ndarray):
            vars(each).clear()
            continue
        with pytest.raises(ValueError, match="read-only"):
            each[...] = each[::-1]
        with pytest.raises(ValueError, match="WRITEABLE"):
            each.setflags(write=True)
        each.shape = (1, -1)
    assert content(data, train, train.for_model(rates=rates)) == before


def test_a_deep_copy_shares_no_memory_for_code_that_ignores_the_flag(parts):
    train = parts[2]
    own, theirs = (
        [each for each in objects_in(one) if isinstance(each, np.ndarray)]
        for one in (train, copy.deepcopy(train.for_model(rates=True)))
    )
    assert len(own) == len(theirs)
    assert not any(np.shares_memory(mine, other) for mine in own for other in theirs)


def test_the_matrix_is_the_callers_own(parts):
    train = parts[2].for_model(rates=True)
    before, matrix = content(train), train.matrix(train.rows.value)
    matrix.data *= 3
    np.testing.assert_array_equal(matrix.data, 3 * train.rows.value)
    matrix.data[::2] = 0
    matrix.eliminate_zeros()
    assert content(train) == before


def test_a_models_input_is_no_copy(parts):
    train = parts[2]
    assert np.shares_memory(train.for_model(rates=True).rows.value, train.rows.value)


@pytest.mark.parametrize("protocol", [4, 5])
def test_pickled_data_comes_back_read_only(parts, protocol):
    before = content(*parts)
    copies = pickle.loads(pickle.dumps(parts, protocol))
    assert content(*copies) == before
    arrays = [a for part in copies for a in objects_in(part) if isinstance(a, np.ndarray)]
    assert len(arrays) > 30 and not any(array.flags.writeable for array in arrays)


def test_untransformed_values_are_held_once(load):
    rows = pickle.loads(pickle.dumps(load(name="toy").rows.take(np.arange(3))))
    assert rows.raw is rows.value
