import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import corpus, index, rejected, samples, write_csv, write_video
from PIL import Image
from places import DATA

from clipkiln import files
from clipkiln.errors import ClipkilnError
from clipkiln.files import filesystems, objects
from clipkiln.store.opening import open_storage
from clipkiln.store.remote import lease


def test_a_bucket_builds_and_refreshes_as_a_folder_does(s3, bucket, build, cli, tmp_path):
    site = tmp_path / "in"
    corpus(site, 3)
    write_video(site / "odd name é #1?.mp4", first_id=500)
    (site / "frames").mkdir()
    for number in range(16):
        Image.new("RGB", (48, 32), (number * 9, 0, 0)).save(site / f"frames/{number}.png")
    names = ["v0.mp4", "v1.mp4", "v2.mp4", "odd name é #1?.mp4", "frames", "gone.mp4"]
    write_csv(site / "clips.csv", [(name, "a clip") for name in names])
    s3.pipe({
        f"{bucket}/in/{path.relative_to(site)}": path.read_bytes()
        for path in site.rglob("*") if path.is_file()
    })  # fmt: skip
    settings = {"transform.size": 32, "max_failed": 0.5}
    build(input=site / "clips.csv", output=tmp_path / "local", **settings)
    build(input=f"{bucket}/in/clips.csv", output=f"{bucket}/ds", **settings)

    s3.get(f"{bucket}/ds", str(tmp_path / "copy"), recursive=True)
    assert len(samples(tmp_path / "copy")) == 5
    assert index(tmp_path / "copy")["shardlist"] == index(tmp_path / "local")["shardlist"]
    [gone] = rejected(cli, f"{bucket}/ds")
    assert gone["reason"] == "missing" and f"{bucket}/in/gone.mp4" in gone["message"]

    def refresh():
        status, out, err = cli("build", f"output={bucket}/ds", "workers=1", "--json")
        assert status == 0, err
        return json.loads(out)

    unchanged = refresh()
    assert (unchanged["version"], unchanged["decoded_frames"]) == (1, 0)
    s3.pipe(f"{bucket}/in/v1.mp4", write_video(tmp_path / "new.mp4", first_id=300).read_bytes())
    assert refresh()["records"] | {"failed": 0} == {
        "built": 1, "reused": 4, "filtered": 0, "failed": 0, "removed": 0,
    }  # fmt: skip
    assert cli("rollback", f"{bucket}/ds")[0] == 0
    assert cli("verify", f"{bucket}/ds")[0] == 0
    assert cli("rollback", f"{bucket}/ds", "2")[0] == 0
    assert cli("gc", f"{bucket}/ds", "--keep", "1")[0] == 0
    assert len(s3.find(f"{bucket}/ds/shards")) == 1
    assert all("/000002-" in path for path in s3.find(f"{bucket}/ds/versions"))


def test_folders_and_globs_are_inputs(s3, bucket, cli, monkeypatch):
    monkeypatch.setattr(objects, "_PAGE_SIZE", 2)
    names = ["cats/a.mp4", "cats/b.mp4", "cats/c.mp4", "dogs/d.mp4", "dogs/.hidden.mp4"]
    s3.pipe({f"{bucket}/{name}": b"x" for name in names} | {f"{bucket}/cats/a.txt": b"a cat"})

    def scan(given):
        status, out, err = cli("scan", f"input={given}")
        assert status == 0, err
        return [(r["source"], r["label"], r["caption"]) for r in map(json.loads, out.splitlines())]

    assert scan(bucket) == scan(f"{bucket}/") == scan(f"{bucket}/*/*.mp4")
    assert scan(bucket) == [
        ("cats/a.mp4", "cats", "a cat"),
        ("cats/b.mp4", "cats", None),
        ("cats/c.mp4", "cats", None),
        ("dogs/d.mp4", "dogs", None),
    ]


@pytest.mark.parametrize("shape", ["{}.mp4", "{}/video.mp4"])
def test_stamps_come_from_paged_listings(s3, bucket, s3_calls, monkeypatch, shape):
    monkeypatch.setattr(objects, "_PAGE_SIZE", 50)
    urls = [f"{bucket}/{shape.format(number)}" for number in range(150)]
    s3.pipe(dict.fromkeys(urls, b"old"))
    random.Random(0).shuffle(urls)

    def stamps():
        stamper = files.Stamper()
        return {url: stamper.stamp(url) for url in urls}

    s3_calls.clear()
    before = stamps()
    assert len(s3_calls) < 25
    s3.pipe(urls[90], b"new")
    changed = urls[90]
    urls.reverse()  # other files are now asked about singly, which must not show
    assert [url for url, stamp in stamps().items() if stamp != before[url]] == [changed]


def test_a_second_writer_and_gc_are_refused(bucket, cli):
    storage = open_storage(bucket)
    with storage.writer():
        storage.write("work/part", b"unfinished")
        status, _, err = cli("gc", bucket)
        assert status == 1 and "is locked" in err
    assert cli("gc", bucket)[0] == 0


def test_recover_and_gc_in_a_bucket(s3, bucket, cli):
    s3.put(f"{DATA}/format1/", f"{bucket}/", recursive=True)
    s3.rm(f"{bucket}/index.json")
    s3.pipe(f"{bucket}/shards/mine.tar", b"mine")
    assert cli("gc", bucket, "--keep", 1)[0] == 1
    assert "It keeps: 1, 2." in cli("recover", bucket)[1]
    assert "versions: 1." in cli("gc", bucket, "--keep", 1)[1]
    assert cli("verify", bucket)[0] == 0 and s3.cat(f"{bucket}/shards/mine.tar") == b"mine"


def test_gc_asks_before_a_version_leaves_a_bucket(s3, bucket, build, cli, tmp_path):
    manifest = corpus(tmp_path, 1)
    for word in ("One", "Two", "Three"):
        build(input=manifest, output=tmp_path / "ds", text={"template": word + " {caption}"})
    s3.put(f"{tmp_path}/ds/", f"{bucket}/", recursive=True)
    before = s3.find(bucket)

    status, _, err = cli("gc", bucket)
    assert status == 2 and "would go: 1." in err and s3.find(bucket) == before
    assert "versions: 1." in cli("gc", bucket, "--dry-run")[1]
    go_on, keep_all = (line.partition(": clipkiln ")[2].split() for line in err.splitlines()[1:])
    assert "versions: none." in cli(*keep_all)[1]
    assert "versions: 1." in cli(*go_on)[1]


def test_of_writers_that_start_together_one_wins(bucket):
    together = threading.Barrier(4)

    def wins(_):
        together.wait()
        try:
            with open_storage(bucket).writer():
                together.wait(60)
                return True
        except ClipkilnError:
            together.wait(60)
            return False

    with ThreadPoolExecutor(4) as threads:
        for _ in ("a new dataset", "a released lease"):
            assert sum(threads.map(wins, range(4))) == 1


def test_a_killed_writer_needs_no_cleaning_up(bucket):
    code = (
        "import os, sys; from clipkiln.store.opening import open_storage\n"
        "with open_storage(sys.argv[1]).writer(): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code, bucket]).returncode == -9
    with open_storage(bucket).writer():
        pass


def test_another_machines_lease_holds_while_it_is_renewed(bucket, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.1)
    monkeypatch.setattr(lease.scratch, "is_abandoned", lambda name: None)
    with open_storage(bucket).writer(), pytest.raises(ClipkilnError, match="is locked"):
        open_storage(bucket).writer().__enter__()


def test_a_stalled_writer_loses_its_lease_and_cannot_publish(s3, bucket, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.1)
    monkeypatch.setattr(lease, "_EXPIRY_SECONDS", 0.5)
    monkeypatch.setattr(lease.scratch, "is_abandoned", lambda name: None)
    monkeypatch.setattr(lease.Lease, "_keep", lambda self: None)
    stalled, second = open_storage(bucket), open_storage(bucket)
    with stalled.writer(), second.writer():
        with pytest.raises(ClipkilnError, match="took over"):
            stalled.replace_index(b"stalled")
        with pytest.raises(ClipkilnError, match="took over"):
            stalled.delete("shards/a.tar")
        second.replace_index(b"second")
    assert s3.cat(f"{bucket}/index.json") == b"second"


@pytest.mark.parametrize("earlier", [False, True])
def test_publishing_is_conditional(s3, bucket, earlier):
    storage = open_storage(bucket)
    with storage.writer():
        if earlier:
            storage.replace_index(b"first")
        s3.pipe(f"{bucket}/index.json", b"theirs")
        with pytest.raises(ClipkilnError, match="Another command changed"):
            storage.replace_index(b"ours")
    assert s3.cat(f"{bucket}/index.json") == b"theirs"


def test_a_server_that_wants_bare_etags_takes_the_lease_and_the_index(s3, bucket, monkeypatch):
    original = type(s3)._call_s3

    async def as_ceph(self, method, *arguments, **options):
        if method == "put_object" and '"' in options.get("IfMatch", ""):
            raise FileExistsError("412 Precondition Failed")
        return await original(self, method, *arguments, **options)

    monkeypatch.setattr(type(s3), "_call_s3", as_ceph)
    monkeypatch.setattr(filesystems, "_made", {})
    for data in (b"first", b"second"):
        with (storage := open_storage(bucket)).writer():
            storage.replace_index(data)
    assert s3.cat(f"{bucket}/index.json") == b"second"


def test_other_files_are_not_written_over(s3, bucket):
    s3.pipe(f"{bucket}/holiday.mp4", b"x")
    with pytest.raises(ClipkilnError, match=r"not empty.*holiday\.mp4"):
        open_storage(bucket).writer().__enter__()
    assert len(s3.ls(bucket)) == 1


def test_keys_in_a_url_are_refused_unseen(s3, cli):
    status, _, err = cli("info", "s3://AKIA:hun/ter2@tests/ds")
    assert status == 2 and "s3://tests/ds" in err and "AWS_ACCESS_KEY_ID" in err
    assert "ter2" not in err


def test_a_missing_extra_is_named(bucket, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.setattr(filesystems, "_made", {})
    status, _, err = cli("info", bucket)
    assert status == 1 and 'pip install ".[s3]"' in err


def test_local_builds_load_no_remote_library(tmp_path):
    code = (
        "import sys; from clipkiln import files; from clipkiln.engine import run\n"
        "from clipkiln.store.remote import cache; from clipkiln.flows import launch\n"
        "files.Stamper().stamp('.'); run.open_storage('ds')\n"
        "assert not {'fsspec', 'aiohttp', 'botocore', 'ray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
