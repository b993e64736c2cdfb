"""A cache behind a URL: S3 on loopback, and a file system that quotes its password in errors."""

import json
import pickle
import sys
from uuid import uuid4

import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import _registry

import recbench
from recbench.blocks.cache import Cache
from recbench.common.errors import InputError, RunError
from recbench.study.planning.resources import Resources
from tests.local_s3 import local_s3
from tests.support import store_of, whole, workspace

MATRIX = np.arange(1, 43, dtype=np.float32).reshape(6, 7)
STUDY = {"data": {"name": "toy"}, "runs": [{"model": "smoother"}]}


@pytest.fixture(scope="module")
def s3():
    with local_s3() as system:
        yield system


@pytest.fixture
def bucket(s3):
    name = uuid4().hex
    s3.mkdir(name)
    return name


def build(url, matrix=MATRIX):
    with workspace(1, folder=url) as space:
        return store_of(matrix, (4, 4), space), space.usage.reused


@pytest.mark.slow
def test_a_mistyped_bucket_is_named_and_not_created(s3):
    url = "s3://no-such-bucket/cache"
    cache = Cache(url)
    for attempt in (
        cache.files,
        cache.contents,
        cache.clear,
        lambda: cache.stores.write("file", b""),
        lambda: build(url),
        lambda: recbench.run(STUDY, cache=url),
    ):
        with pytest.raises(InputError, match="bucket 'no-such-bucket' does not exist"):
            attempt()
    assert not s3.exists("no-such-bucket")


@pytest.mark.slow
def test_what_another_process_writes_and_deletes_is_seen(s3, bucket):
    cache = Cache(f"s3://{bucket}/cache")
    store, _ = build(cache.root.url)
    assert [found.key for found in cache.contents()] == [store.key]
    assert pickle.loads(pickle.dumps(Resources.of(cache=cache.root.url))).cache.files()
    s3.copy(store.chunks.folder.url, f"{bucket}/saved", recursive=True)
    s3.rm(f"{bucket}/cache", recursive=True)
    assert not cache.contents() and not cache.files()
    s3.copy(f"{bucket}/saved", store.chunks.folder.url, recursive=True)
    again, reused = build(cache.root.url)
    assert reused and (whole(again) == MATRIX).all()


@pytest.mark.slow
def test_a_refusal_to_read_is_not_taken_for_an_empty_cache(s3, bucket):
    url = f"s3://{bucket}/cache"
    build(url)
    rules = [
        {
            "Effect": effect,
            "Principal": "*",
            "Action": action,
            "Resource": f"arn:aws:s3:::{bucket}/*",
        }
        for effect, action in (("Deny", "s3:GetObject"), ("Allow", "s3:PutObject"))
    ]
    policy = json.dumps({"Version": "2012-10-17", "Statement": rules})
    s3.call_s3("put_bucket_policy", Bucket=bucket, Policy=policy)
    with pytest.raises(RunError, match=r"cannot read the cache at s3://.*(Forbidden|Denied)"):
        build(url)


@pytest.mark.slow
def test_missing_credentials_stop_the_run_with_a_message(s3, bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    type(s3).clear_instance_cache()
    with pytest.raises(RunError, match="Unable to locate credentials"):
        recbench.run(STUDY, cache=f"s3://{bucket}/cache")
    type(s3).clear_instance_cache()


def test_a_missing_s3fs_names_the_extra(monkeypatch):
    monkeypatch.delitem(_registry, "s3", raising=False)
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(InputError, match=r"\[s3\]"):
        Cache("s3://bucket/cache")


@pytest.mark.parametrize(
    "url",
    ["s3://KEY:hush@bucket/cache", "s3://KEY:hu/sh+hush@bucket/cache", "s3://bucket/cache?s=hush"],
)
def test_s3_credentials_in_the_url_are_refused_without_being_shown(url, tmp_path):
    with pytest.raises(InputError, match=r"as s3://bucket/cache: .*AWS_SECRET") as refusal:
        recbench.run(STUDY, cache=url, out=tmp_path / "out")
    assert "hush" not in str(refusal.value)
    assert not (tmp_path / "out").exists()


class Vault(MemoryFileSystem):
    protocol = "vault"

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.rpartition("@")[2].lstrip("/")


@pytest.fixture
def vault(monkeypatch):
    monkeypatch.setitem(_registry, "vault", Vault)
    return f"vault://me:hush@{uuid4().hex}"


@pytest.mark.slow
def test_another_url_may_hold_a_password_which_nothing_shows(vault, tmp_path, monkeypatch):
    store, _ = build(vault)
    assert "hush" not in repr(store.chunks) + store.chunks.folder.url
    recbench.run(STUDY, cache=vault, out=tmp_path)
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and b"hush" in f.read_bytes()]

    def fail(*arguments, **options):
        raise KeyError(f"no entry to {vault}")

    monkeypatch.setattr(Vault, "pipe_file", fail)
    with pytest.raises(RunError, match=r"cannot write to the cache.*me:\*\*\*@") as failure:
        recbench.run(STUDY, cache=f"{vault}/other")
    assert "hush" not in str(failure.value)


def test_a_limit_spares_what_any_run_used_in_the_last_day(vault, monkeypatch):
    monkeypatch.setenv("RECBENCH_CACHE_LIMIT", "0K")
    with monkeypatch.context() as patch:
        patch.setattr("recbench.blocks.cache.time", lambda: 1e9)
        build(vault)
    recent = [build(vault, MATRIX + n)[0].key for n in (1, 2)]
    assert [store.key for store in Cache(vault).contents()] == recent
