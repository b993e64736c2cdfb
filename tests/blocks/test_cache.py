"""The cache's limit, its scratch, and what it may delete."""

import errno
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from recbench.blocks.cache import Cache
from recbench.cli import app
from recbench.common.errors import InputError, RunError
from recbench.study.planning.resources import Resources
from tests.support import store_of, whole, workspace

# It does not compress, so a store of it takes a little over 16 KiB.
MATRIX = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
HOLDER = """
import sys
from recbench.blocks.cache import Cache
folder = Cache(sys.argv[1]).reserve(sys.argv[2])
print(flush=True)
sys.stdin.read()
"""


def build(folder, n):
    with workspace(1, folder=folder) as space:
        return store_of(MATRIX + n, (64, 64), space)


def keys(folder):
    return [store.key for store in Cache(folder).contents()]


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_the_least_recently_used_stores_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("RECBENCH_CACHE_LIMIT", "50K")
    first, _, third, _, fourth = (build(tmp_path, n).key for n in (0, 1, 2, 0, 3))
    assert keys(tmp_path) == [third, first, fourth]
    assert {path.name for path in (tmp_path / "stores").iterdir()} == {third, first, fourth}


def test_a_store_stays_while_anything_reads_it(tmp_path, monkeypatch):
    monkeypatch.setenv("RECBENCH_CACHE_LIMIT", "0K")
    store, view = build(tmp_path, 0), build(tmp_path, 1).to_dask()[:2] + 1
    build(tmp_path, 2)
    assert Cache(tmp_path).clear() > 0
    assert (whole(store) == MATRIX).all()
    assert (view.compute(scheduler="sync") == MATRIX[:2] + 1 + 1).all()
    del store, view
    last = build(tmp_path, 3).key
    assert keys(tmp_path) == [last]


@pytest.mark.slow
def test_a_store_stays_while_another_process_holds_it_and_no_longer(tmp_path):
    key, cache = build(tmp_path, 0).key, Cache(tmp_path, limit=0)
    line = [sys.executable, "-c", HOLDER, tmp_path, key]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        cache.trim()
        assert keys(tmp_path) == [key]
        holder.kill()
    cache.trim()
    assert not files(tmp_path)


def test_the_default_limit_and_a_disk_that_runs_short(tmp_path, monkeypatch):
    old, cache = [build(tmp_path, n).key for n in range(3)], Cache(tmp_path)
    stores = cache.contents()
    held = sum(store.bytes for store in stores)
    monkeypatch.setattr(Cache, "free_bytes", lambda cache: 2**50)
    assert cache.limit(stores) == 50 * 2**30
    monkeypatch.setattr(Cache, "free_bytes", lambda cache: 1000)
    assert (cache.limit(stores), cache.available_bytes()) == ((held + 1000) // 2, held + 1000)
    monkeypatch.setenv("RECBENCH_CACHE_LIMIT", "1G")
    new = build(tmp_path, 3).key
    assert keys(tmp_path) == [*old[1:], new]


def test_a_limit_that_is_no_size_is_refused(monkeypatch):
    monkeypatch.setenv("RECBENCH_CACHE_LIMIT", "plenty")
    with pytest.raises(InputError, match=r"cache's limit.*'plenty'"):
        Cache()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP])
def test_a_file_system_with_no_locks_is_named_as_the_cause(tmp_path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.raises(RunError, match="has no file locks; choose a --cache") as refusal:
        build(tmp_path, 0)
    assert str(tmp_path) in str(refusal.value)


def test_resources_pickle_with_their_cache_and_its_limit(tmp_path):
    cache = pickle.loads(pickle.dumps(Resources.of(cache=tmp_path, cache_limit="2K"))).cache
    assert (cache.root.url, cache.limit([])) == (str(tmp_path), 2048)


def test_tuning_stores_do_not_pile_up(tmp_path):
    with workspace(1, folder=tmp_path) as space, space.temporary(per_kind=2):
        kept = store_of(MATRIX, (64, 64), space)
        store_of(MATRIX, (32, 32), space, role="other")
        for n in range(1, 5):
            store_of(MATRIX + n, (64, 64), space)
        assert len(list(tmp_path.rglob("blocks.json"))) == 3
        assert (whole(kept) == MATRIX).all()
    assert not files(tmp_path)


def test_a_step_on_the_way_is_discarded_unless_another_run_uses_it(tmp_path):
    with workspace(1, folder=tmp_path) as space:
        step, elsewhere = store_of(MATRIX + 0, (64, 64), space), build(tmp_path, 0)
        space.discard(step)
        assert (whole(elsewhere) == MATRIX).all()
        del elsewhere
        space.discard(step)
        assert not keys(tmp_path)


def test_clear_knows_earlier_formats_and_leaves_other_files_and_running_work(tmp_path):
    with workspace(1, folder=tmp_path) as space:
        mixed = MATRIX * (np.arange(64) < 32) + np.eye(64, dtype=np.float32)
        folder = Path(store_of(mixed, (32, 32), space).chunks.folder.url)
    old, dead = tmp_path / f"stores/distance-{'0' * 32}", tmp_path / f"scratch/{'1' * 32}"
    ours = [old / "zarr.json", old / "blocks.json", old / "c/0/1", dead / old.name / "c/0/0"]
    ours += [old / "dense/c/0/1", old / "indptr/c.0.1.0", old / "masked/zarr.json"]
    ours += [folder / f"c/0/0.{'2' * 32}.partial", dead.with_suffix(".lock")]
    foreign = [tmp_path / "notes.txt", tmp_path / "stores/mine/zarr.json", folder / "c/0/x"]
    for path in (*ours, *foreign, tmp_path / "stores/mine.lock"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    assert "2 stores" in CliRunner().invoke(app, ["cache", "info", "--cache", tmp_path]).stdout
    with workspace(1, folder=tmp_path) as space, space.temporary(per_kind=1):
        running = store_of(MATRIX + 1, (64, 64), space)
        assert "Freed" in CliRunner().invoke(app, ["cache", "clear", "--cache", tmp_path]).stdout
        assert (whole(running) == MATRIX + 1).all()
    assert files(tmp_path) == {*foreign, tmp_path / "stores/mine.lock"}
