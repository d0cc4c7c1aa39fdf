"""Shards do not depend on timing, and the disk never holds a dataset twice."""

import contextlib
import errno

import pytest
from helpers import by_source, corpus, index, meta, samples, shards, write_csv
from store.bulky import bulk

from clipkiln.store import work
from clipkiln.store.checksums import DamagedFile
from clipkiln.store.outcomes import ClipOutcome, Outcome, Place, StoredSample, encode
from clipkiln.store.parts import PartWriter
from clipkiln.store.storage import WORK, LocalStorage

SMALL = {"sampling__num_frames": 2, "transform__size": 16, "text__tokenizer": None}
BULK = {"_target_": "store.bulky.Bulk"}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return corpus(tmp_path_factory.mktemp("videos"), 30, frames=8)


@pytest.fixture
def before_each_put(monkeypatch):
    def install(look):
        put = LocalStorage.put

        def watched(storage, temporary, path):
            look(temporary, path)
            put(storage, temporary, path)

        monkeypatch.setattr(LocalStorage, "put", watched)

    return install


def disk_bytes(folder):
    sizes = {}
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                sizes[path.stat().st_ino] = path.stat().st_size
    return sum(sizes.values())


def test_a_slow_source_changes_no_shard(build, videos, tmp_path):
    def built(name, source, workers):
        lag = {"_target_": "store.bulky.Laggard", "source": source, "batches": 3}
        fields = [BULK, lag | {"dataset": str(tmp_path / name)}]
        limits = {"shard__max_mb": 0.5, "shard__max_samples": 5, "split__shares": {"val": 0.3}}
        dataset = tmp_path / name
        build(input=videos, output=dataset, fields=fields, workers=workers, **limits | SMALL)
        return dataset

    steady = built("steady", "", workers=1)
    first = min(samples(steady).items())[1]
    lagging = built("lagging", meta(first)["source"], workers=2)  # until all other batches are kept

    assert shards(lagging) == shards(steady) and len(shards(steady)) > 5
    assert all(one["bulk.bin"] == bulk(name) for name, one in by_source(lagging).items())


def test_the_disk_holds_little_twice(build, tmp_path, before_each_put):
    dataset, peaks = tmp_path / "ds", []
    before_each_put(lambda *_: peaks.append(disk_bytes(dataset)))
    manifest = write_csv(tmp_path / "names.csv", [(f"{n}.mp4", "a") for n in range(40)])
    build(input=manifest, output=dataset, frames=None, fields=[BULK], shard__max_samples=4)

    sizes = [shard["filesize"] for shard in index(dataset)["shardlist"]]
    assert len(sizes) == 10 and sum(sizes) < max(peaks) < 1.1 * sum(sizes) + max(sizes)


def test_a_write_that_fails_midway_goes_on_without_its_deleted_scratch_files(
    build, videos, tmp_path, monkeypatch
):
    append, scratch_files = PartWriter.append, []

    def flaky(filling, split, pieces):
        scratch_files.append(len(list(tmp_path.glob("ds/state/scratch/*/*/*"))))
        if len(scratch_files) == 6:
            raise OSError(errno.EIO, "a fault")
        return append(filling, split, pieces)

    monkeypatch.setattr(PartWriter, "append", flaky)
    names = [f"v{n}.mp4" for n in range(8)]
    manifest = write_csv(tmp_path / "names.csv", [(name, "a") for name in names])
    places = {"input": manifest, "root": videos.parent, "output": tmp_path / "ds"}
    fields = [{"_target_": "store.bulky.BulkyClip"}]
    build(frames=None, fields=fields, shard__max_samples=2, **places | SMALL)
    assert len(scratch_files) == 9 and scratch_files[0] == 8 and scratch_files[5] == 3
    stored = {name: one["bulk.bin"] for name, one in by_source(tmp_path / "ds").items()}
    assert stored == {name: bulk(name) for name in names}


def test_outcomes_follow_their_samples_through_every_move(tmp_path):
    storage, parts = LocalStorage(str(tmp_path)), [f"work/{digit * 32}.part" for digit in "01"]
    shard = f"shards/{'2' * 32}.tar"
    clip = ClipOutcome("", (1, 1, 1), sample=StoredSample("", {}, Place(parts[0], 512, 1024, 7)))
    outcome = Outcome(
        key="k", source="", manifest="", line=1, split="", fingerprint="", clips=[clip]
    )
    with storage.writer():
        work.write_part(storage, [encode(outcome)])
        (path,) = storage.own_files(WORK)
        work.forward(storage, parts[0], {512: (parts[1], 2048)})
        work.forward(storage, parts[1], {0: (shard, 4096), 2048: (shard, 0)})
        assert work.shards_in_use(storage) == set()
        storage.write(shard, b"")

    assert work.read_part(storage, path)[0].clips[0].sample.place == Place(shard, 0, 1024, 7)
    assert work.shards_in_use(storage) == {shard}

    moves = tmp_path / parts[1].replace(".part", ".moved")
    moves.write_bytes(moves.read_bytes().replace(b"4096", b"4097"))
    with pytest.raises(DamagedFile, match=r"\.moved is damaged"):
        work.read_part(storage, path)
