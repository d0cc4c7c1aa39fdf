"""Exporting into a folder that holds an earlier export, other files, or the remains of a kill."""

import fcntl
import json
import os
import shutil
import tomllib
from hashlib import sha256
from pathlib import Path

import helpers
import pytest

import clipkiln
from clipkiln import ClipkilnError, UsageError
from clipkiln.store import tars

SETTINGS = {"sampling__num_frames": 9, "transform__size": 32}


@pytest.fixture(scope="module")
def refreshed(build, tmp_path_factory):
    """Version 2 recaptions v0, gives v1 other pixels, drops v2, holds v3 out and adds a column."""
    folder = tmp_path_factory.mktemp("refreshed")
    helpers.corpus(folder, 5, frames=9, fps=30)
    exports = [{"format": "musubi", "to": str(folder / "kept")}]
    build(input=folder / "clips.csv", output=folder / "ds", exports=exports, **SETTINGS)
    helpers.write_video(folder / "v1.mp4", 9, 500, fps=30)
    rows = [(f"v{n}.mp4", f"clip number {n}", "val" if n == 3 else "train", n) for n in (1, 3, 4)]
    rows.append(("v0.mp4", "another caption", "train", 0))
    helpers.write_csv(folder / "clips.csv", rows, ("path", "caption", "split", "score"))
    build(None, output=folder / "ds", allow_removal=True, workers=1)
    return folder / "ds"


def contents(folder):
    """Every file but the export's own notes, with the folder's path taken out of configs."""
    paths = [path for path in folder.rglob("*") if ".clipkiln-export" not in path.parts]
    return {
        str(path.relative_to(folder)): path.read_bytes().replace(bytes(folder), b"")
        for path in paths
        if path.is_file()
    }


def videos(folder):
    return {path.name.partition("-")[0]: path for path in folder.rglob("*.mp4")}


def media_of(files):
    return {path: data for path, data in files.items() if path.endswith((".mp4", ".txt", ".tar"))}


def fresh(dataset, tmp_path, format):
    clipkiln.export(dataset, tmp_path / "fresh", format)
    return contents(tmp_path / "fresh")


def test_only_what_changed_is_written_and_it_gets_a_new_name(refreshed, tmp_path):
    out = tmp_path / "out"
    clipkiln.export(refreshed, out, "musubi", version=1)
    before = videos(out)
    untouched = before["v4"].stat()
    theirs = {"notes.txt": b"mine", "videos/32x32/own.mov": b"mine too"}
    for name, data in theirs.items():
        (out / name).write_bytes(data)
    result = clipkiln.export(refreshed, out, "musubi")
    after = videos(out)
    assert result["files"] == {"written": 8, "kept": 3, "removed": 8}
    assert {name for name in after if after[name].name != before[name].name} == {"v0", "v1"}
    assert after["v4"].stat() == untouched
    assert contents(out) == fresh(refreshed, tmp_path, "musubi") | theirs


def test_a_held_out_split_is_not_in_the_training_config(refreshed, tmp_path):
    clipkiln.export(refreshed, tmp_path, "musubi")
    for config, names in (("dataset.toml", "v0 v1 v4"), ("splits/val/dataset.toml", "v3")):
        (dataset,) = tomllib.loads((tmp_path / config).read_text())["datasets"]
        assert sorted(videos(Path(dataset["video_directory"]))) == names.split()
    assert clipkiln.export(refreshed, tmp_path, "musubi", split="val")["splits"] == {"val": 1}
    assert list(videos(tmp_path)) == ["v3"] and not (tmp_path / "splits").exists()


def test_with_nothing_to_do_no_sample_is_read(refreshed, tmp_path, monkeypatch):
    first = clipkiln.export(refreshed, tmp_path, "ltx")
    monkeypatch.delattr(tars, "read_samples")
    again = clipkiln.export(refreshed, tmp_path, "ltx")
    assert again == first | {"files": {"written": 0, "kept": 11, "removed": 0}}


def test_lost_and_cut_files_come_back(refreshed, tmp_path):
    clipkiln.export(refreshed, tmp_path, "ltx")
    whole = contents(tmp_path)
    videos(tmp_path)["v0"].unlink()
    os.truncate(videos(tmp_path)["v1"], 100)
    os.truncate(tmp_path / "dataset.json", 0)
    assert clipkiln.export(refreshed, tmp_path, "ltx")["files"]["written"] == 3
    assert contents(tmp_path) == whole
    (tmp_path / ".clipkiln-export/files.json").write_text('{"files": {"../')
    clipkiln.export(refreshed, tmp_path, "ltx")
    assert contents(tmp_path) == whole


def test_an_edit_stays_until_it_is_out_of_date_and_is_then_saved(refreshed, tmp_path):
    clipkiln.export(refreshed, tmp_path, "musubi", version=1)
    captions = {name: path.with_suffix(".txt") for name, path in videos(tmp_path).items()}
    captions["v0"].write_text("clip number X")
    captions["v4"].write_text("a better caption")
    result = clipkiln.export(refreshed, tmp_path, "musubi")
    assert captions["v4"].read_text() == "a better caption" and not captions["v0"].exists()
    (saved,) = tmp_path.glob(".clipkiln-export/edited/*/*")
    assert saved.read_text() == "clip number X" and "1 file that you had edited" in str(result)


def test_a_file_of_the_user_is_never_overwritten(refreshed, tmp_path):
    (tmp_path / "dataset.toml").write_text("mine")
    with pytest.raises(ClipkilnError, match=r"dataset\.toml is in the export's way"):
        clipkiln.export(refreshed, tmp_path, "musubi")
    assert os.listdir(tmp_path) == ["dataset.toml"]
    assert (tmp_path / "dataset.toml").read_text() == "mine"


@pytest.mark.parametrize("name", ["videos", "dataset.toml"])
@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to("nowhere")])
def test_an_obstacle_costs_nothing_of_the_earlier_export(refreshed, tmp_path, name, make):
    clipkiln.export(refreshed, tmp_path, "folder")
    make(tmp_path / name)
    before, obstacle = contents(tmp_path), (tmp_path / name).lstat()
    with pytest.raises(ClipkilnError, match=f"{name} is in the export's way"):
        clipkiln.export(refreshed, tmp_path, "musubi")
    after = (tmp_path / name).lstat()  # looking at a link may move its access time
    assert contents(tmp_path) == before and after[:7] == obstacle[:7]
    assert (after.st_mtime_ns, after.st_ctime_ns) == (obstacle.st_mtime_ns, obstacle.st_ctime_ns)


def test_an_edited_config_outlives_a_killed_refresh(refreshed, tmp_path):
    clipkiln.export(refreshed, tmp_path, "musubi", version=1)
    (tmp_path / "dataset.toml").write_text("mine")
    assert killed_at(9, refreshed, tmp_path, "musubi")
    assert not (tmp_path / "dataset.toml").exists()
    clipkiln.export(refreshed, tmp_path, "musubi")
    assert (tmp_path / "dataset.toml").read_text() == "mine"


def test_wids_reads_the_export_that_replaced_another(refreshed, tmp_path):
    import wids

    def captions(version):
        clipkiln.export(refreshed, tmp_path / "out", "webdataset", version=version)
        index = str(tmp_path / "out/train.wids.json")
        data = wids.ShardListDataset(index, cache_dir=str(tmp_path), transformations=[])
        return sorted(data[number][".txt"].read() for number in range(len(data)))

    assert len(captions(1)) == 5
    assert captions(2) == [b"another caption", b"clip number 1", b"clip number 4"]


@pytest.mark.parametrize("format", ["musubi", "ltx", "diffsynth", "folder", "simpletuner"])
def test_no_printed_line_trains_on_a_held_out_split(refreshed, tmp_path, format):
    def active(**options):
        usage = clipkiln.export(refreshed, tmp_path, format, **options)["usage"]
        return [line.replace(str(tmp_path), "") for line in usage if not line.startswith("#")]

    assert active() and "/val" not in str(active())
    assert active(where="score = 3") == []  # only v3 is left, and it is still held out


def test_a_refused_refresh_changes_nothing(refreshed, tmp_path):
    clipkiln.export(refreshed, tmp_path, "musubi")
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=r"play at 30 fps. Build with sampling.fps=16 for Wan"):
        clipkiln.export(refreshed, tmp_path, "diffusion-pipe")
    assert contents(tmp_path) == before


def test_two_exports_never_write_to_one_folder(refreshed, tmp_path):
    clipkiln.export(refreshed, tmp_path, "ltx", version=1)
    with open(tmp_path / ".clipkiln-export/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(ClipkilnError, match="Another export"):
            clipkiln.export(refreshed, tmp_path, "ltx")


@pytest.mark.parametrize(
    ("format", "cache"),
    [
        ("ltx", ".precomputed/latents/videos/{name}.pt"),
        ("musubi", "cache/videos-32x32/{name}_00000-009_0032x0032_wan.safetensors"),
        ("ai-toolkit", "videos/32x32-9f-30fps/_latent_cache/{name}_Zm9v.safetensors"),
        ("simpletuner", "cache/vae/videos-32x32-9f-30fps/{digest}.pt"),
    ],
)
def test_caches_of_clips_that_went_are_moved_aside(refreshed, tmp_path, format, cache):
    clipkiln.export(refreshed, tmp_path, format, version=1)
    cached = {
        source: cache.format(name=path.stem, digest=sha256(path.stem.encode()).hexdigest())
        for source, path in videos(tmp_path).items()
    }
    for source, path in cached.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(source)
    buckets = videos(tmp_path)["v4"].with_name("aspect_ratio_bucket_indices_x.json")
    buckets.touch()
    clipkiln.export(refreshed, tmp_path, format)
    assert [source for source, path in cached.items() if (tmp_path / path).exists()] == ["v4"]
    assert (tmp_path / ".clipkiln-export/stale" / cached["v2"]).read_text() == "v2"
    assert not buckets.exists()


def killed_at(step, *arguments, **options):
    """Exports, dying without any clean-up at that file operation. Says whether it died."""
    steps = iter(range(step))

    def counted(function):
        def call(*given, **named):
            if next(steps, None) is None:
                raise KeyboardInterrupt
            return function(*given, **named)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((os, "rename"), (os, "replace"), (os, "unlink"), (tars, "checksum")):
            patch.setattr(owner, name, counted(getattr(owner, name)))
        try:
            clipkiln.export(*arguments, **options)
        except KeyboardInterrupt:
            return True
    return False


@pytest.mark.parametrize("format", ["musubi", "webdataset"])
def test_a_refresh_killed_at_any_step_is_finished_by_the_next(refreshed, tmp_path, format):
    expected, out, step = fresh(refreshed, tmp_path, format), tmp_path / "out", 0
    clipkiln.export(refreshed, out, format, version=1)
    old = contents(out)
    while killed_at(step, refreshed, out, format):
        left = contents(out)
        for config in left.keys() & {"dataset.toml", "train.wids.json"}:
            whole = [one for one in (old, expected) if one[config] == left[config]]
            assert media_of(left) in map(media_of, whole), step
        assert all(f"{path[:-4]}.txt" in left for path in left if path.endswith(".mp4"))
        clipkiln.export(refreshed, out, format)
        assert contents(out) == expected and not (out / ".clipkiln-export/edited").exists()
        clipkiln.export(refreshed, out, format, version=1)
        step += 1
    assert step > 12


def test_the_next_export_takes_over_finished_clips(refreshed, tmp_path, monkeypatch):
    assert killed_at(3, refreshed, tmp_path, "folder") and not videos(tmp_path)
    unpack, read = tars.unpack_sample, []
    monkeypatch.setattr(tars, "unpack_sample", lambda data: read.append(1) or unpack(data))
    clipkiln.export(refreshed, tmp_path, "folder")
    assert (len(read), len(videos(tmp_path))) == (1, 4)


@pytest.mark.parametrize("step", [2, 9])
def test_a_killed_export_of_shards_does_not_block_the_next(refreshed, tmp_path, step):
    assert killed_at(step, refreshed, tmp_path / "out")
    clipkiln.export(refreshed, tmp_path / "out")
    assert contents(tmp_path / "out") == fresh(refreshed, tmp_path, None)


def test_shards_hold_only_the_samples_that_meet_the_condition(refreshed, tmp_path):
    import webdataset

    result = clipkiln.export(refreshed, tmp_path, split="train", where="score >= 1")
    assert result["shards"] == {"linked": 0, "copied": 1}
    found = webdataset.WebDataset(str(tmp_path / "train-000000.tar"), shardshuffle=False)
    assert sorted(one["txt"] for one in found) == [b"clip number 1", b"clip number 4"]
    assert json.loads((tmp_path / "train.wids.json").read_text())["shardlist"][0]["nsamples"] == 2


def test_every_build_brings_its_exports_up_to_date(refreshed, build, tmp_path):
    kept, expected = refreshed.with_name("kept"), fresh(refreshed, tmp_path, "musubi")
    assert contents(kept) == expected
    shutil.rmtree(kept / "videos")
    summary = build(None, output=refreshed)
    assert (summary["version"], summary["exports"][0]["files"]["written"]) == (2, 6)
    assert contents(kept) == expected


def test_a_failed_export_stops_no_other_and_its_shard_is_made_again(refreshed, build, tmp_path):
    copy = shutil.copytree(refreshed, tmp_path / "ds")
    (held_out,) = (s["url"] for s in helpers.index(copy)["shardlist"] if s["split"] == "val")
    (copy / held_out).write_bytes((copy / held_out).read_bytes().replace(b"number", b"lumber"))
    exports = [{"format": "ltx", "to": tmp_path / name, "split": name} for name in ("val", "train")]
    with pytest.raises(ClipkilnError, match=r"at version 2.\nThe export to .*val failed.*damaged"):
        build(None, output=copy, exports=exports)
    assert len(videos(tmp_path / "train")) == 3 and not (tmp_path / "val").exists()
    build(None, output=copy, exports=exports, workers=1)
    assert list(videos(tmp_path / "val")) == ["v3"]
