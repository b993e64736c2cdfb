"""Ratings that stay on disk give what ratings in memory give."""

import mmap
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recbench
from recbench.common import bands, on_disk
from recbench.common.errors import RunError
from recbench.data.dataset import Dataset, Rows, Side
from recbench.data.splits.temporal import Temporal
from recbench.study.file.source import find_study
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.study_plan import plan_study

SMALL_NUMBERS = st.lists(st.integers(0, 12), max_size=60).map(lambda v: np.array(v, np.int64))


@contextmanager
def as_if_many(band=97):
    with patch.object(bands, "BAND_CELLS", band), patch.object(on_disk, "MOST_BYTES_IN_MEMORY", 64):
        yield


def is_on_disk(array):
    while not isinstance(array, mmap.mmap | None):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array is not None


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    """In no order, with repeated pairs and zeros."""
    draw = np.random.default_rng(0).integers
    columns = {"user": (0, 60), "item": (0, 50), "rating": (0, 6), "timestamp": (0, 500)}
    table = pd.DataFrame({name: draw(*ends, 1500) for name, ends in columns.items()})
    table["timestamp"] += 10**9
    path = tmp_path_factory.mktemp("many") / "ratings.csv"
    table.to_csv(path, index=False)
    return str(path)


@given(SMALL_NUMBERS, st.integers(1, 9))
def test_sorting_in_ranges_is_a_stable_sort(key, band):
    with as_if_many(band):
        ascending, order = bands.sorted_by_first(key, np.arange(len(key)))
        runs = [ascending[span].tolist() for span in bands.whole_runs(ascending)]
    np.testing.assert_array_equal(order, np.argsort(key, kind="stable"))
    assert [value for run in runs for value in run] == sorted(key)
    assert sum(len(set(run)) for run in runs) == len(set(key))


@given(SMALL_NUMBERS, st.sampled_from([1, -(2**55), 2**59]))
def test_the_stable_order_holds_for_keys_of_any_range(key, scale):
    expected = np.argsort(key * scale, kind="stable")
    np.testing.assert_array_equal(bands.stable_order(key * scale), expected)


@given(
    SMALL_NUMBERS.filter(lambda times: len(set(times)) > 1),
    st.integers(1, 63).map(lambda n: n / 64),
)
def test_a_temporal_cut_is_the_nearest_to_its_share(times, share):
    moments = np.unique(times)[:-1]
    gaps = [abs((times <= moment).sum() - share * len(times)) for moment in moments]
    index, ones, side = np.arange(len(times)), np.ones(len(times)), Side(times.astype(str))
    data = Dataset("log", Rows(index, index, ones, ones, times.astype(float)), side, side)
    assert Temporal(test=1 - share).make(data)[0].cut == moments[np.argmin(gaps)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "split"),
    [
        ({"duplicates": "mean", "k_core": 15}, {"kind": "random"}),
        ({"duplicates": "last", "binarize": 3}, {"kind": "per-user", "validation": 0.1}),
        ({"duplicates": "sum", "transform": "log1p"}, {"kind": "temporal"}),
        ({"duplicates": "mean", "zeros": "unrated"}, {"kind": "leave-out", "pick": "latest"}),
        ({"duplicates": "first", "subsample": {"users": 40, "items": 30}}, {"kind": "cold-item"}),
        ({"duplicates": "first"}, {"kind": "held-out-users"}),
    ],
)
def test_a_study_gives_the_same_results(ratings, data, split, tmp_path, monkeypatch):
    monkeypatch.setattr("recbench.report.build.study_pictures", lambda *_: [])
    models = ["popularity", "item-mean", "baseline", "mf", "mf-implicit", "rp3beta", "item-knn"]
    models = [models[0], *models[4:]] if "binarize" in data else models
    study = {
        "data": {"ratings": ratings, **data},
        "split": split,
        "evaluate": {"k": [5]},
        "stop": {"max_steps": 3},
        "runs": [{"model": name} for name in models],
    }
    in_memory = recbench.run(study, out=tmp_path / "a")
    with as_if_many():
        streamed = recbench.run(study, out=tmp_path / "b")
    same = in_memory.filter(regex="^(rmse|mae|ndcg|recall|n_|status)").columns
    assert "ndcg@5" in same and "failed" not in set(in_memory["status"])
    pd.testing.assert_frame_equal(streamed[same], in_memory[same], rtol=1e-6)
    a, b = (recbench.load_results(tmp_path / name).manifest for name in "ab")
    assert (a.data, a.splits) == (b.data, b.splits)


def test_given_folds_are_joined_and_kept_apart_alike(ratings):
    table = pd.read_csv(ratings).drop_duplicates(["user", "item"])
    split = {"kind": "given", "overlap": "drop"}
    study = find_study({"split": split | {"folds": [{"train": table[:900], "test": table[800:]}]}})
    in_memory = study.load(None, 2**30, 1)
    with as_if_many():
        streamed = study.load(None, 2**30, 1)
    assert len(streamed.folds[0].test) == len(table) - 900
    assert streamed.digest == in_memory.digest
    assert streamed.folds[0].digest == in_memory.folds[0].digest
    assert is_on_disk(streamed.rows.item) and not is_on_disk(in_memory.rows.item)


def test_only_runs_that_stream_are_planned_as_such(ratings):
    def held(run, **settings):
        study = find_study({"data": {"ratings": ratings, "duplicates": "mean"}, "runs": [run]})
        with patch("recbench.study.planning.estimate._STREAMING_BYTES", 0):
            return plan_study(study, Resources.of(**settings), (), Listener()).memory_plan.held

    copied = held({"model": "mf-bpr"})
    assert held({"model": "mf"}) < copied / 3
    assert held({"model": "mf", "solvers": ["sgd"]}) == held({"model": "mf"}, jobs=2) == copied


@pytest.mark.skipif(not hasattr(mmap, "MADV_DONTNEED"), reason="the system decides")
def test_a_pass_leaves_a_long_column_out_of_memory():
    column, process = bands.filled(2**23, np.float64(2)), psutil.Process()
    assert column.sum() == 2**24
    with_column = process.memory_info().rss
    assert bands.extremes(column) == (2, 2)
    assert with_column - process.memory_info().rss > column.nbytes / 2


def test_a_full_disk_names_the_temporary_folder():
    full = OSError(28, "No space left on device")
    with (
        patch("tempfile.SpooledTemporaryFile.write", side_effect=full),
        pytest.raises(RunError, match=r"No space left.*TMPDIR"),
    ):
        on_disk.joined([np.ones(3)])
