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
from scipy import sparse

import recbench
from recbench.common import bands, on_disk
from recbench.common.errors import RunError
from recbench.data import rating_files
from recbench.data.dataset import Dataset, Rows, Side
from recbench.data.sequences import Sequences
from recbench.data.splits.temporal import Temporal
from recbench.data.training import Training
from recbench.models.model import Context
from recbench.study.file import automatic
from recbench.study.file.automatic import with_data
from recbench.study.file.source import find_study
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.study_plan import plan_study
from recbench.study.running.assessment import protocol_of

SMALL_NUMBERS = st.lists(st.integers(0, 12), max_size=60).map(lambda v: np.array(v, np.int64))


@contextmanager
def as_if_many(band=97):
    with (
        patch.object(bands, "BAND_CELLS", band),
        patch.object(on_disk, "MOST_BYTES_IN_MEMORY", 64),
        patch("recbench.predictors.knn.RATINGS_AT_ONCE", 2 * band),
    ):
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


@pytest.mark.parametrize(
    "name",
    [
        *("rp3beta", "item-knn", "user-knn", "ease", "slim", "gf-cf", "cheby-cf", "pure-svd"),
        *("markov", "sequential-rules", "pctm", "smooth-transitions"),
    ],
)
def test_a_model_scores_alike_from_disk(ratings, name, tmp_path):
    study = {"data": {"ratings": ratings, "duplicates": "sum"}, "runs": [{"model": name}]}
    study = find_study(study | {"split": {"kind": "next-item", "cut": 0.8}})

    def scores():
        resources = Resources.of(cache=tmp_path, workers=1)
        planned = plan_study(study, resources, (), Listener())
        task = planned.task(planned.runs[0], planned.splits[0])
        assert task.run.streams
        with resources.workspace(planned.memory_plan) as workspace:
            fitted = task.run.model.fit(task.train, Context(workspace=workspace)).for_ranking()
            histories = protocol_of(task).histories(task.train, fitted.reads_order)
            return task.train, fitted.fold_in(histories).score_users(np.arange(60, dtype=np.int32))

    _, in_memory = scores()
    with as_if_many(300):
        train, streamed = scores()
    assert is_on_disk(train.rows.item) and np.ptp(in_memory) > 0
    np.testing.assert_allclose(streamed, in_memory, rtol=1e-5, atol=1e-6)


@given(st.integers(0, 99), st.integers(1, 30))
def test_pairs_and_events_are_added_band_by_band(seed, band):
    has = np.random.default_rng(seed).random((3, 7, 5)) < [[[0.5]], [[0.2]], [[0.02]]]
    own, *others = (Rows(*np.int32(np.nonzero(h)), *[np.ones(h.sum())] * 2) for h in has)
    train = Training(own, *(Side(np.arange(size).astype(str)) for size in (7, 5)))
    first, later = (Sequences(m.indptr, m.indices, 5) for m in map(sparse.csr_array, has[:2]))
    with as_if_many(band):
        matrix, both = train.matrix_with(None, *others), first.followed_by(later)
    np.testing.assert_array_equal(matrix.toarray(), has.any(axis=0))
    assert [[*both[user]] for user in range(7)] == [[*first[u], *later[u]] for u in range(7)]


def test_a_bare_log_is_read_once(ratings, tmp_path):
    pd.read_csv(ratings).drop(columns="rating").to_csv(path := tmp_path / "log.csv", index=False)
    with patch.object(rating_files, "read_ratings", wraps=rating_files.read_ratings) as read:
        study, dataset = with_data(find_study(str(path)), Resources.of().load)
    again = study.load(None, 2**30, 1)
    assert read.call_count == 1 and dataset.events is not None
    assert (dataset.digest, dataset.order_digest) == (again.digest, again.order_digest)
    assert dataset.notes == again.notes


@pytest.mark.parametrize(("most_pairs", "has_neighbors"), [(10**6, True), (10**3, False)])
def test_a_large_bare_file_gets_only_quick_runs_that_stream(ratings, most_pairs, has_neighbors):
    study = find_study({"data": {"ratings": ratings, "duplicates": "mean"}})
    with patch.multiple(automatic, _MOST_RATINGS_IN_MEMORY=0, _MOST_ITEM_PAIRS=most_pairs):
        runs = plan_study(study, Resources.of(), (), Listener()).runs
    assert all(run.streams for run in runs)
    assert ({"item-knn", "rp3beta"} <= {run.model_name for run in runs}) == has_neighbors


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
