import numpy as np
import pytest
from scipy import sparse

from recbench.saved.arrays import NotSavable
from recbench.saved.checkpoints import read_checkpoint, write_checkpoint


def restored(tmp_path, state):
    write_checkpoint(tmp_path / "new" / "fit", state)
    return read_checkpoint(tmp_path / "new" / "fit")


def test_plain_values_keep_their_types(tmp_path):
    state = {
        "numbers": [1, 2**100, 0.1 + 0.2, -np.inf, np.nan, True, np.float32(0.1), np.int8(3)],
        "nested": {0: (None, "dict", [], ()), (1, "a"): {"list": [{}]}},
    }
    assert repr(restored(tmp_path, state)) == repr(state)


def test_arrays_are_writable_and_shared_only_where_they_were(tmp_path):
    same, columns = np.zeros(3, np.float32), np.asfortranarray(np.arange(6.0).reshape(2, 3))
    state = {"a": same, "b": same, "equal": same.copy(), "columns": columns}
    found = restored(tmp_path, state | {"sparse": sparse.csr_array(columns)})
    found["a"] += 1
    assert found["b"].tolist() == [1, 1, 1] and found["equal"].tolist() == [0, 0, 0]
    assert found["a"].dtype == np.float32 and found["columns"].flags.f_contiguous
    assert found["columns"].tolist() == found["sparse"].toarray().tolist() == columns.tolist()


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_a_generator_goes_on_where_it_was(tmp_path, bits):
    generator = np.random.Generator(bits([5, 6]))
    generator.random(3, np.float32), generator.spawn(2)
    found = restored(tmp_path, {"generator": generator})["generator"]
    assert found.random(4, np.float32).tolist() == generator.random(4, np.float32).tolist()
    assert found.spawn(1)[0].random() == generator.spawn(1)[0].random()


def test_a_predictor_scores_as_before(tmp_path, predictor):
    found, users = restored(tmp_path, {"best": [predictor]})["best"][0], np.arange(3)
    np.testing.assert_array_equal(found.score_users(users), predictor.score_users(users))


def test_a_failed_write_leaves_the_earlier_checkpoint(tmp_path):
    write_checkpoint(tmp_path / "fit", {"step": 1})
    with pytest.raises(NotSavable):
        write_checkpoint(tmp_path / "fit", {"step": 2, "other": object()})
    assert read_checkpoint(tmp_path / "fit") == {"step": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


def test_a_missing_or_damaged_file_is_no_checkpoint(tmp_path):
    path = tmp_path / "fit"
    assert read_checkpoint(path) is None
    write_checkpoint(path, {"weights": np.zeros(10_000)})
    whole = path.read_bytes()
    for damaged in (whole[:-30], whole[:5000] + b"\1" + whole[5001:]):
        path.write_bytes(damaged)
        assert read_checkpoint(path) is None
