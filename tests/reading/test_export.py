"""Other readers, each on our output."""

import errno
import functools
import io
import json
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import helpers
import numpy as np
import pytest
import webdataset

from clipkiln import Dataset
from clipkiln.cli import main


@pytest.fixture(scope="module")
def exported(mixed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "out"
    assert main(["export", str(mixed), str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def train(mixed):
    stored = helpers.samples(mixed)
    return {key: one for key, one in stored.items() if helpers.meta(one)["split"] == "train"}


@pytest.fixture
def datasets(monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return datasets


def members(samples):
    return {s["__key__"]: {k: v for k, v in s.items() if k[:2] != "__"} for s in samples}


def test_shards_are_numbered_links(exported, mixed):
    found = sorted(exported.glob("*.tar"))
    names = ["hold_out_1-000000.tar", *(f"train-00000{number}.tar" for number in range(3))]
    assert [path.name for path in found] == names
    for path, url in zip(found, helpers.shards(mixed), strict=True):
        assert path.samefile(mixed / url)
    assert str(mixed.parent) not in (exported / "README.md").read_text()


def test_webdataset(exported, mixed, train):
    pattern = f"{exported}/train-{{000000..000002}}.tar"
    assert members(webdataset.WebDataset(pattern, shardshuffle=False)) == train
    data = Dataset(mixed, split="train")
    assert members(data.webdataset()) == train
    assert data.shard_urls == [str(mixed / url) for url in helpers.shards(mixed)[1:]]


def test_webdataset_reads_a_url_through_the_cache(mixed, train, tmp_path, monkeypatch):
    pytest.importorskip("aiohttp", reason="the s3 extra is not installed")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=mixed)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        data = Dataset(url, split="train", cache_dir=tmp_path)
        assert members(data.webdataset()) == train
        server.shutdown()
    assert members(data.webdataset()) == train


def test_wids_reads_the_dataset_and_the_export(exported, mixed, train, tmp_path):
    import wids

    whole = helpers.samples(mixed)
    for index, expected in ((mixed / "index.json", whole), (exported / "train.wids.json", train)):
        data = wids.ShardListDataset(str(index), cache_dir=str(tmp_path), transformations=[])
        found = [data[number] for number in range(len(data))]
        assert {one["__key__"]: one[".mp4"].read() for one in found} == {
            key: one["mp4"] for key, one in expected.items()
        }


@pytest.mark.parametrize("streaming", [False, True])
def test_hugging_face_takes_null_absent_and_mixed_columns(
    datasets, exported, mixed, mixed_manifest, tmp_path, streaming
):
    loaded = datasets.load_dataset(str(exported), cache_dir=str(tmp_path), streaming=streaming)
    rows = {row["json"]["source"]: row for split in loaded.values() for row in split}
    stored = helpers.by_source(mixed)
    assert set(loaded) == {"train", "hold_out_1"} and len(rows) == 15
    for line in map(json.loads, mixed_manifest.read_text().splitlines()):
        row, sample = rows[line["path"]], stored[line["path"]]
        for name in ("note", "score", "tags"):
            assert row["json"]["extra"].get(name) == line.get(name)
        assert (row["txt"], row["mp4"]["bytes"]) == (line["caption"], sample["mp4"])
        assert row["input_ids.npy"] == np.load(io.BytesIO(sample["input_ids.npy"])).tolist()


@pytest.mark.parametrize("frames", ["png", "npy"])
def test_hugging_face_takes_clips_of_unlike_lengths(
    datasets, build, cli, mixed_manifest, tmp_path, frames
):
    settings = {"frames": frames, "sampling__num_frames": 2, "transform__size": 8}
    build(input=mixed_manifest, output=tmp_path / "ds", **settings)
    assert cli("export", tmp_path / "ds", tmp_path / "out")[0] == 0
    stored = helpers.samples(tmp_path / "ds")
    rows = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path))
    assert len(rows) == 14
    for row in rows:
        found = row.get("frames.npy") or [row[n] for n in ("000.png", "001.png") if row[n]]
        np.testing.assert_array_equal(np.stack(found), helpers.pictures(stored[row["__key__"]]))


@pytest.mark.filterwarnings("ignore")
def test_energon(exported, train):
    from megatron import energon

    @energon.stateless
    def cook(sample):
        return energon.TextSample(**energon.basic_sample_keys(sample), text=members([sample]))

    class Encoder(energon.DefaultTaskEncoder):
        cookers, decoder = (energon.Cooker(cook),), None

    data = energon.get_val_dataset(
        exported,
        split_part="train",
        batch_size=None,
        task_encoder=Encoder(),
        worker_config=energon.WorkerConfig(rank=0, world_size=1, num_workers=0),
    )
    found = [pair for sample in energon.get_loader(data) for pair in sample.text.items()]
    assert len(found) == len(train) and dict(found) == train


def test_another_disk_gets_copies(cli, mixed, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    status, out, _ = cli("export", mixed, tmp_path / "asked", "--copy", "--json")
    assert (status, json.loads(out)["shards"]) == (0, {"linked": 0, "copied": 4})
    monkeypatch.setattr(os, "link", refuse)
    (tmp_path / "empty").mkdir()
    assert "0 linked, 4 copied" in cli("export", mixed, tmp_path / "empty")[1]
    originals = [(mixed / url).read_bytes() for url in helpers.shards(mixed)]
    for name in ("asked", "empty"):
        assert list(map(Path.read_bytes, sorted((tmp_path / name).glob("*.tar")))) == originals


def test_a_failed_export_leaves_nothing(cli, mixed, exported, tmp_path):
    status, _, errors = cli("export", mixed, exported)
    assert status == 1 and "not an empty folder" in errors
    copy = shutil.copytree(mixed, tmp_path / "ds")
    shard = copy / helpers.shards(copy)[-1]
    shard.write_bytes(shard.read_bytes().replace(b"about", b"abort"))
    status, _, errors = cli("export", copy, tmp_path / "out")
    assert status == 1 and shard.name in errors
    assert os.listdir(tmp_path) == ["ds"]
