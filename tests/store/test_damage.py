"""Damaged and lost files: what verify says, what gc spares, and what recover and build mend."""

import errno
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from helpers import CLIPKILN, corpus, index, samples, shards, write_csv
from places import DATA

import clipkiln
from clipkiln.manage.verifying import verify
from clipkiln.store import storage as storages
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage

TABLES = ["samples.parquet", "records.parquet", "rejected.parquet"]
BATCH = "work/" + "0" * 32


@pytest.fixture(scope="module")
def original(build, tmp_path_factory):
    """Three versions that differ in one caption, and then a refresh that only learns new times."""
    folder = tmp_path_factory.mktemp("original")
    corpus(folder, 3)
    settings = {"transform__size": 16, "shard__max_samples": 2, "max_failed": 0.5}
    for caption in "abc":
        rows = [("v0.mp4", caption), ("v1.mp4", "x"), ("v2.mp4", "y"), ("gone.mp4", "z")]
        build(input=write_csv(folder / "clips.csv", rows), output=folder / "ds", **settings)
    (folder / "v1.mp4").touch()
    build(None, output=folder / "ds")
    return folder / "ds"


@pytest.fixture
def dataset(original, tmp_path):
    """It has a user's files in each of its folders, and they must outlast every test."""
    dataset = shutil.copytree(original, tmp_path / "ds")
    names = ["shards/mine.tar", "work/a.jsonl", "work/deep/b.part", "versions/notes/index.json"]
    names += ["state/scratch/mine.txt", f"annotations/{'0' * 32}.jsonl"]
    for name in names:
        (dataset / name).parent.mkdir(parents=True, exist_ok=True)
        (dataset / name).write_text("mine")
    yield dataset
    assert [(dataset / name).read_text() for name in names] == ["mine"] * len(names)


def listing(dataset):
    return {str(path.relative_to(dataset)) for path in dataset.rglob("*") if path.is_file()}


def folder_of(dataset, number):
    return next(dataset.glob(f"versions/{number:06}-*"))


def flip(path, position=None, bit=0):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= 1 << bit
    path.write_bytes(data)


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def findings(dataset):
    storage = open_storage(dataset)
    try:
        return " ".join(fault.finding for fault in verify(storage, open_version(storage), False))
    except clipkiln.ClipkilnError as error:
        return str(error)


def as_first_release(written):
    later = ("checksum", "tables", "highest_number", "revision")
    return {key: value for key, value in written.items() if key not in later}


def flips(dataset, names, count):
    """Yields each name `count` times, while one seeded bit of that file is flipped."""
    rng = random.Random(0)
    for name in names:
        for _ in range(count):
            where = rng.randrange((dataset / name).stat().st_size), rng.randrange(8)
            flip(dataset / name, *where)
            yield name
            flip(dataset / name, *where)


def test_verify_names_the_file_of_every_flipped_bit(dataset):
    own = [f"{index(dataset)['folder']}/{name}" for name in ("index.json", *TABLES)]
    for name in flips(dataset, ["index.json", *own, *shards(dataset)], 50):
        said = findings(dataset)
        assert f"{dataset}/{name} " in said and said.count(f"{dataset}/") == 1
    assert findings(dataset) == ""


def test_without_checksums_a_flip_is_named_or_changes_no_sample_row(tmp_path):
    dataset = shutil.copytree(DATA / "released/analysed", tmp_path / "ds")
    folder = index(dataset)["folder"]
    before = index(dataset), pq.read_table(dataset / folder / TABLES[0]).to_pylist()
    own = [f"{folder}/{name}" for name in ("index.json", *TABLES)]
    for name in flips(dataset, ["index.json", *own], 40):
        if said := findings(dataset):
            assert name in said
        else:
            table = pq.ParquetFile(dataset / folder / TABLES[0]).read()
            assert (index(dataset), table.to_pylist()) == before


def test_a_changed_mean_is_not_read(cli, dataset):
    changed = index(dataset)
    changed["read"]["mean"] = [0.4, 0.5, 0.5]
    (dataset / "index.json").write_text(json.dumps(changed))
    with pytest.raises(clipkiln.ClipkilnError, match=r"index.json is damaged.*clipkiln recover"):
        clipkiln.Dataset(dataset)
    assert cli("verify", dataset)[0] == 1


def test_an_index_that_the_first_release_has_rewritten_is_still_checked(dataset):
    """Its rollback and gc keep only the keys that it knows."""
    (dataset / "index.json").write_text(json.dumps(as_first_release(index(dataset))))
    assert findings(dataset) == ""
    flip(folder_of(dataset, 3) / TABLES[0], -20)
    assert "samples.parquet is damaged: it fails its checksum" in findings(dataset)


HARMS = {
    "url": lambda ds: replace_in(ds / "index.json", shards(ds)[0], f"shards/{'0' * 32}.tar"),
    "no index": lambda ds: (ds / "index.json").unlink(),
    "cut index": lambda ds: os.truncate(ds / "index.json", 100),
    "copy": lambda ds: flip(folder_of(ds, 3) / "index.json"),
    "table": lambda ds: (folder_of(ds, 3) / TABLES[0]).unlink(),
    "shard": lambda ds: flip(ds / own_shard(ds)),
    "folder": lambda ds: shutil.rmtree(folder_of(ds, 3)),
}


def own_shard(dataset):
    """The shard that only version 3 has."""
    [url] = set(shards(dataset)) - set(shards(folder_of(dataset, 2)))
    return url


@pytest.mark.parametrize("harm", HARMS)
def test_gc_deletes_nothing_until_recover_has_run(cli, dataset, harm):
    HARMS[harm](dataset)
    (dataset / f"{BATCH}.part").touch()
    before = listing(dataset)
    status, _, err = cli("gc", dataset, "--keep", 1, "--unfinished")
    assert (status, listing(dataset)) == (1, before) and f"clipkiln recover {dataset}" in err

    assert cli("recover", dataset)[0] == 0 and listing(dataset) >= before
    kept = ["1", "2"] if harm in ("table", "shard", "folder") else ["1", "2", "3"]
    assert (list(index(dataset)["history"]), index(dataset)["version"]) == (kept, int(kept[-1]))
    assert cli("gc", dataset, "--keep", 1)[0] == 0
    assert findings(dataset) == "" and len(samples(dataset)) == 3


def test_gc_sees_a_wrong_url_in_the_first_releases_index(cli, tmp_path):
    dataset = shutil.copytree(DATA / "format1", tmp_path / "ds")
    sound = index(dataset)
    HARMS["url"](dataset)
    before = listing(dataset)
    assert cli("gc", dataset, "--keep", 1)[0] == 1 and listing(dataset) == before
    assert cli("recover", dataset)[0] == 0 and index(dataset).items() >= sound.items()


def test_recover_leaves_a_sound_rollback_alone(cli, dataset):
    assert cli("rollback", dataset, 1)[0] == 0
    before = index(dataset)
    status, out, _ = cli("recover", dataset)
    assert (status, index(dataset)) == (0, before) and "Wrote" not in out


def test_an_index_copied_from_a_version_loses_no_history(cli, dataset):
    shutil.copy(folder_of(dataset, 2) / "index.json", dataset)
    before = listing(dataset)
    assert cli("gc", dataset, "--keep", 5)[0] == 0 and listing(dataset) == before
    assert cli("rollback", dataset)[0] == 0
    assert (index(dataset)["version"], list(index(dataset)["history"])) == (1, ["1", "2", "3"])


def test_an_old_backup_of_the_index_loses_no_version(cli, dataset):
    history = {n: folder for n, folder in index(dataset)["history"].items() if n != "3"}
    backup = as_first_release(index(folder_of(dataset, 2))) | {"history": history}
    (dataset / "index.json").write_text(json.dumps(backup))
    assert cli("gc", dataset, "--keep", 1)[0] == 0
    assert list(index(dataset)["history"]) == ["2", "3"] and folder_of(dataset, 3)


@pytest.mark.parametrize(
    "lost", [["index.json", "versions/000003-*"], ["versions/000003-*", "state/*-3"]]
)
def test_no_number_is_used_twice(cli, build, dataset, lost):
    for path in [path for pattern in lost for path in dataset.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert cli("recover", dataset)[0] == 0 and cli("gc", dataset, "--keep", 1)[0] == 0
    next(dataset.glob("state/published-*")).unlink()
    assert build(None, output=dataset)["version"] == 4


@pytest.mark.parametrize("name", ["index.json", *TABLES])
def test_a_build_mends_a_versions_own_files(cli, original, dataset, name):
    flip(folder_of(dataset, 3) / name)
    (dataset / "state/latest.json").unlink()
    status, out, _ = cli("build", f"output={dataset}")
    assert status == 0 and "Published version 4" in out and f"{name} is damaged" in out
    assert findings(dataset) == "" and samples(dataset) == samples(original)
    assert ("decoded  0 frames" in out) == (name != "records.parquet")


def test_a_build_refuses_a_lost_index(build, original, dataset):
    (dataset / "index.json").unlink()
    with pytest.raises(clipkiln.ClipkilnError, match=r"index.json is missing.*clipkiln recover"):
        build(input=original.parent / "clips.csv", output=dataset)


@pytest.mark.parametrize(
    "name",
    ["state/records.parquet", "state/latest.json", f"{BATCH}.jsonl", f"{BATCH}-{'0' * 16}.jsonl"],
)
def test_a_damaged_cache_is_dropped_with_a_note(cli, dataset, name):
    if name.startswith("work"):
        (dataset / name).write_bytes(b"" if "-" in name else b'{"key":"\xff')
    else:
        flip(dataset / name)
    status, out, _ = cli("build", f"output={dataset}")
    assert status == 0 and "stays at version 3" in out and f"{name} is damaged" in out
    assert "is damaged" not in cli("build", f"output={dataset}")[1]


def test_folders_may_be_links_to_another_disk(cli, build, dataset, tmp_path, monkeypatch):
    for name in ("shards", "work", "state"):
        (dataset / name).symlink_to(shutil.move(dataset / name, tmp_path / name))
    rename = os.rename

    def within_one_disk(source, target):
        if "scratch" in str(source) and Path(target).parent.name in ("shards", "work"):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "rename", within_one_disk)
    monkeypatch.setattr(os, "replace", within_one_disk)
    assert build(None, output=dataset, text__max_length=8)["version"] == 4
    assert cli("gc", dataset, "--keep", 1, "--unfinished")[0] == 0 and findings(dataset) == ""
    assert {f"shards/{name}" for name in os.listdir(tmp_path / "shards")} == {
        *shards(dataset),
        "shards/mine.tar",
    }


def test_gc_makes_its_own_room_on_a_full_disk(cli, dataset, monkeypatch):
    full, temporary = listing(dataset), storages.Storage.temporary

    def only_with_room(storage):
        if listing(dataset) >= full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return temporary(storage)

    monkeypatch.setattr(storages.Storage, "temporary", only_with_room)
    assert cli("gc", dataset, "--keep", 1)[0] == 0
    assert list(index(dataset)["history"]) == ["3"] and findings(dataset) == ""


def test_gc_frees_room_where_not_a_byte_can_be_written(dataset):
    (dataset / f"{BATCH}.part").write_text("unfinished")
    command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *CLIPKILN, "gc", dataset]
    done = subprocess.run([*command, "--keep=3", "--unfinished"], capture_output=True, text=True)
    assert done.returncode == 0 and "Deleted 1 file" in done.stdout, done.stderr
