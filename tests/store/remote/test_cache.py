import multiprocessing
import os
import threading

import pytest
from helpers import corpus, index

import clipkiln
from clipkiln.files import fetching
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.remote import shelf
from clipkiln.store.remote.cache import for_reading
from clipkiln.store.tars import DamagedShard


@pytest.fixture(scope="module")
def local(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cached")
    build(input=corpus(folder, 12), output=folder / "ds", transform__size=32, shard__max_samples=3)
    return folder / "ds"


@pytest.fixture
def remote(s3, bucket, local):
    s3.put(f"{local}/", bucket, recursive=True)
    return bucket


def held(cache):
    return [path for path in cache.iterdir() if path.suffix in (".shard", ".partial")]


def reader(remote, cache, gb=None):
    storage = open_storage(remote)
    version = open_version(storage)
    return for_reading(storage, version, cache, gb), [shard.url for shard in version.shardlist]


def test_a_local_dataset_is_not_cached(local, tmp_path):
    storage = open_storage(local)
    assert for_reading(storage, open_version(storage), tmp_path) is storage


@pytest.mark.parametrize("shards_that_fit", [0.5, 2.5])
def test_forked_workers_read_the_same_within_the_limit(local, remote, tmp_path, shards_that_fit):
    limit = shards_that_fit * max(shard["filesize"] for shard in index(local)["shardlist"])
    (tmp_path / "mine.shard.txt").write_text("not the cache's")

    def batches(data, workers):
        for batch in clipkiln.Loader(data, batch_size=2, shuffle=True, num_workers=workers):
            assert sum(int(path.stem.split("-")[1]) for path in held(tmp_path)) <= limit
            yield batch["key"], batch["video"].sum().item()

    data = clipkiln.Dataset(remote, cache_dir=tmp_path, cache_gb=limit / 1e9)
    assert data[0]["key"]  # so that the workers inherit open connections
    assert list(batches(data, 2)) == list(batches(clipkiln.Dataset(local), 2))
    assert bool(held(tmp_path)) == (shards_that_fit > 1)
    assert (tmp_path / "mine.shard.txt").exists()


def test_the_longest_unused_shard_makes_room(local, remote, tmp_path, monkeypatch, s3_calls):
    size = max(shard["filesize"] for shard in index(local)["shardlist"])
    storage, urls = reader(remote, tmp_path, 2.5 * size / 1e9)
    monkeypatch.setattr(shelf, "_TOUCH_NS", -(10**9))

    def is_cached_after(*numbers):
        for number in numbers:
            s3_calls.clear()
            assert storage.read(urls[number], 0, 9) == (local / urls[number]).read_bytes()[:9]
        return not s3_calls

    monkeypatch.setattr(shelf, "_IN_USE_NS", 10**15)
    assert not is_cached_after(0, 1, 2, 2, 2)  # the first two are in use
    monkeypatch.setattr(shelf, "_IN_USE_NS", 0)
    assert not is_cached_after(3, 2, 3, 2)  # scattered reads evict nothing
    assert is_cached_after(0, 3, 3, 3) and is_cached_after(0) and not is_cached_after(1)
    assert len(held(tmp_path)) == 2


def test_processes_share_one_download(local, remote, tmp_path, monkeypatch):
    storage, urls = reader(remote, tmp_path / "cache")
    download = fetching.download

    def logged(url, target):
        with open(tmp_path / "log", "a") as log:
            print(url, file=log)
        download(url, target)

    def read_all():
        assert all(storage.read(url) == (local / url).read_bytes() for url in urls)

    monkeypatch.setattr(fetching, "download", logged)
    children = [multiprocessing.get_context("fork").Process(target=read_all) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert len((tmp_path / "log").read_text().split()) == len(urls)


def test_a_death_in_mid_download_harms_no_one(local, remote, tmp_path, monkeypatch):
    storage, urls = reader(remote, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(fetching, "download", lambda *_: os._exit(1))
        child = multiprocessing.get_context("fork").Process(target=storage.read, args=urls[:1])
        child.start()
        child.join()
    assert [path.suffix for path in held(tmp_path)] == [".partial"]
    assert storage.read(urls[0]) == (local / urls[0]).read_bytes()
    assert [path.suffix for path in held(tmp_path)] == [".shard"]


def test_prefetched_shards_need_no_request(local, remote, tmp_path, s3_calls):
    storage, urls = reader(remote, tmp_path)
    before = set(threading.enumerate())
    storage.prefetch(urls)
    for thread in set(threading.enumerate()) - before:
        if "_fetch_ahead" in thread.name:
            thread.join()
    s3_calls.clear()
    assert all(storage.read(url, 512, 9) == (local / url).read_bytes()[512:521] for url in urls)
    assert not s3_calls


def test_a_changed_copy_is_fetched_again(local, remote, tmp_path):
    storage, urls = reader(remote, tmp_path)
    whole = storage.read(urls[0])
    held(tmp_path)[0].write_bytes(bytes(len(whole)))
    assert storage.read(urls[0]) == whole


@pytest.mark.parametrize("cache_gb", [0, 1])
def test_damaged_and_missing_shards_are_named(s3, remote, tmp_path, cache_gb):
    _, urls = reader(remote, tmp_path)
    s3.pipe(f"{remote}/{urls[0]}", s3.cat(f"{remote}/{urls[0]}").replace(b"clip", b"clap"))
    s3.rm(f"{remote}/{urls[-1]}")
    data = clipkiln.Dataset(remote, cache_dir=tmp_path, cache_gb=cache_gb)
    with pytest.raises(DamagedShard, match=f"{urls[0]} is damaged"):
        data[0]
    with pytest.raises(DamagedShard, match=f"{urls[-1]} is missing"):
        data[-1]
    assert not held(tmp_path)
