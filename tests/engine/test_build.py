"""Whole builds of the t2v recipe."""

import io
import json
import os
import random

import av
import numpy as np
import pytest
from helpers import (
    by_source,
    corpus,
    index,
    meta,
    pictures,
    rejected,
    samples,
    shards,
    shown_ids,
    write_csv,
    write_video,
)  # fmt: skip
from PIL import Image
from places import AWKWARD, REAL, needs_real

import clipkiln

SMALL = {"transform": "none", "sampling__num_frames": 4}


def test_plain_webdataset_reads_the_shards(build, tmp_path):
    import webdataset

    build(
        input=corpus(tmp_path, 5),
        output=tmp_path / "ds",
        frames="npy",
        shard__max_samples=2,
        **SMALL,
    )
    urls = [str(tmp_path / "ds" / url) for url in shards(tmp_path / "ds")]
    read = list(webdataset.WebDataset(urls, shardshuffle=False).decode())

    assert sorted(sample["txt"] for sample in read) == [f"clip number {n}" for n in range(5)]
    assert [shard["nsamples"] for shard in index(tmp_path / "ds")["shardlist"]] == [2, 2, 1]
    assert read[0]["frames.npy"].shape == (4, 48, 80, 3)
    assert read[0]["input_ids.npy"][:4].tolist() == [byte + 3 for byte in b"clip"]
    assert read[0]["attention_mask.npy"].sum() == len("clip number 0") + 1


@pytest.mark.parametrize("frames", ["mp4", "jpg", "png", "npy"])
def test_dataset_reads_each_format(build, tmp_path, frames):
    build(input=corpus(tmp_path, 2), output=tmp_path / "ds", frames=frames, **SMALL)
    stored, data = samples(tmp_path / "ds"), clipkiln.Dataset(tmp_path / "ds")

    assert len(data) == 2 and data[-1]["key"] == data[1]["key"]
    for item in data:
        expected = pictures(stored[item["key"]]).transpose(0, 3, 1, 2) / 127.5 - 1
        assert np.abs(item["video"].numpy() - expected).max() < 2 / 127.5
        assert item["caption"] == f"clip number {item['meta']['source'][1]}"
    with pytest.raises(IndexError):
        data[2]


def test_bytes_depend_on_neither_workers_nor_row_order(build, tmp_path):
    corpus(tmp_path, 12)
    rows = [(f"v{number % 12}.mp4", f"caption {number}") for number in range(15)]
    for workers in (1, 3):
        random.Random(workers).shuffle(rows)
        manifest = write_csv(tmp_path / "clips.csv", rows)
        build(
            input=manifest,
            output=tmp_path / f"ds{workers}",
            workers=workers,
            shard__max_mb=0.05,
            **SMALL,
        )
    assert index(tmp_path / "ds1") == index(tmp_path / "ds3")
    assert len(samples(tmp_path / "ds1")) == 15
    sizes = [os.path.getsize(tmp_path / "ds1" / url) for url in shards(tmp_path / "ds1")]
    assert len(sizes) > 2 and max(sizes) <= 50_000 and min(sizes[:-1]) > 35_000


def test_spans_and_several_records_share_one_decoding(build, tmp_path):
    write_video(tmp_path / "a.mp4", frames=72)
    rows = [("a.mp4", "early", 0.5, 1), ("a.mp4", "also early", 0.5, 1), ("a.mp4", "late", 2.5, "")]
    manifest = write_csv(tmp_path / "clips.csv", rows, ("path", "caption", "start", "end"))
    result = build(input=manifest, output=tmp_path / "ds", sampling="all", transform="none")

    shown = {one["txt"].decode(): shown_ids(one) for one in samples(tmp_path / "ds").values()}
    early = list(range(12, 24))
    assert shown == {"early": early, "also early": early, "late": list(range(60, 72))}
    assert result["decoded_frames"] == 24


def test_mp4_has_odd_sizes_true_tags_and_the_clips_rate(build, tmp_path):
    manifest = write_csv(
        tmp_path / "clips.csv", [(n, "x") for n in ("bt601.mp4", "bt709.mp4", "hdr_pq.mp4")]
    )
    transform = {"name": "resize", "size": [49, 81]}
    build(
        input=manifest,
        root=AWKWARD,
        output=tmp_path / "ds",
        transform=transform,
        sampling__stride=3,
        hdr="keep",
    )
    tags = {}
    for source, sample in by_source(tmp_path / "ds").items():
        with av.open(io.BytesIO(sample["mp4"])) as container:
            stream = container.streams.video[0]
            assert (stream.height, stream.width, stream.frames, stream.average_rate) == (
                49,
                81,
                16,
                8,
            )
            tags[source] = (stream.codec_context.colorspace, stream.codec_context.color_trc == 16)
    assert tags == {"bt601.mp4": (6, False), "bt709.mp4": (1, False), "hdr_pq.mp4": (9, True)}


def test_folders_of_frames_and_stills(build, tmp_path):
    import framecode

    (tmp_path / "in" / "walk").mkdir(parents=True)
    for number in range(12):
        Image.fromarray(framecode.draw(number)).save(tmp_path / "in" / "walk" / f"{number}.png")
    Image.fromarray(framecode.draw(99)).save(tmp_path / "in" / "photo.JPG")
    (tmp_path / "in" / "photo.txt").write_text("a photo")
    build(
        input=tmp_path / "in", output=tmp_path / "ds", transform="none", sampling={"num_frames": 12}
    )

    found = by_source(tmp_path / "ds")
    assert shown_ids(found["walk"]) == list(range(12))
    assert (shown_ids(found["photo.JPG"]), found["photo.JPG"]["txt"]) == ([99], b"a photo")


def test_every_record_is_accounted_for(build, cli, tmp_path):
    for name in ("good", "crash", "hang"):
        write_video(tmp_path / f"{name}.mp4")
    write_video(tmp_path / "short.mp4", frames=3)
    os.mkfifo(tmp_path / "pipe.mp4")
    names = ["crash", "good", "absent", "hang", "short", "good", "pipe"]
    manifest = write_csv(tmp_path / "clips.csv", [(f"{name}.mp4", "x") for name in names])
    trouble = [{"_target_": "plugins.Trouble"}]
    result = build(
        input=manifest, output=tmp_path / "ds", fields=trouble, timeout=2, max_failed=0.6, **SMALL
    )

    assert result["records"] == {"built": 1, "reused": 0, "filtered": 2, "failed": 4, "removed": 0}
    assert [(r["line"], r["status"], r["reason"]) for r in rejected(cli, tmp_path / "ds")] == [
        (2, "failed", "crashed"),
        (4, "failed", "missing"),
        (5, "failed", "timeout"),
        (6, "filtered", "too_short"),
        (7, "filtered", "duplicate_row"),
        (8, "failed", "io_error"),
    ]


def test_damage_costs_only_the_span_that_needs_it(build, cli, tmp_path):
    rows = [("damaged_picture.mp4", "x", start, start + 0.5) for start in (0, 1, 2.2)]
    manifest = write_csv(tmp_path / "clips.csv", rows, ("path", "caption", "start", "end"))
    build(input=manifest, root=AWKWARD, output=tmp_path / "ds", max_failed=0.4, **SMALL)
    assert [(row["line"], row["reason"]) for row in rejected(cli, tmp_path / "ds")] == [
        (3, "damaged")
    ]


def test_a_bug_stops_the_run(build, tmp_path):
    write_video(tmp_path / "bug.mp4")
    with pytest.raises(RuntimeError, match=r"KeyError: 'a mistake'"):
        build(
            input=tmp_path,
            output=tmp_path / "ds",
            fields=[{"_target_": "plugins.Trouble"}],
            max_failed=1,
        )
    assert not (tmp_path / "ds" / "index.json").exists()


def test_over_budget_publishes_nothing_and_keeps_the_work(cli, tmp_path):
    manifest = corpus(tmp_path, 4)
    (tmp_path / "v2.mp4").write_bytes(b"")
    words = [
        "build",
        f"input={manifest}",
        f"output={tmp_path / 'ds'}",
        "text.tokenizer=bytes",
        "--json",
    ]
    status, out, err = cli(*words)

    assert (status, out) == (1, "") and not (tmp_path / "ds" / "index.json").exists()
    assert "1 of 4 records failed" in err and "max_failed=0.25" in err
    assert f"{manifest}:4: v2.mp4: it is empty" in err
    assert [row["reason"] for row in rejected(cli, tmp_path / "ds")] == ["empty_file"]
    status, out, _ = cli(*words, "max_failed=0.25")
    assert (status, json.loads(out)["samples"], json.loads(out)["decoded_frames"]) == (0, 3, 0)


def test_missing_paths_suggest_a_root(cli, tmp_path):
    manifest = write_csv(tmp_path / "clips.csv", [("a.mp4", "x"), ("b.mp4", "y")])
    status, _, err = cli(
        "build", f"input={manifest}", f"output={tmp_path / 'ds'}", "text.tokenizer=null"
    )
    assert status == 1 and f"{tmp_path / 'a.mp4'} does not exist" in err and "root=FOLDER" in err


def test_an_output_with_other_files_is_left_alone(build, tmp_path):
    manifest = corpus(tmp_path, 1)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(clipkiln.ClipkilnError, match=r"not a clipkiln dataset: it holds clips.csv"):
        build(input=manifest, output=tmp_path)
    assert sorted(tmp_path.iterdir()) == before


def test_a_users_own_classes(build, cli, tmp_path):
    corpus(tmp_path, 2)
    write_csv(tmp_path / "clips.csv", [("v0.mp4", "two words"), ("v1.mp4", "bad words")])
    (tmp_path / "my.yaml").write_text(
        f"input: {tmp_path / 'clips.csv'}\nframes: npy\nmax_failed: 0.5\n"
        "sampling: {_target_: plugins.Backwards, num_frames: 3}\n"
        "transform: [{_target_: plugins.TopHalf}, flip]\n"
        "fields: [{_target_: plugins.Words}]\n"
    )
    build(config=tmp_path / "my.yaml", output=tmp_path / "ds")

    (item,) = clipkiln.Dataset(tmp_path / "ds", normalize=False)
    assert item["meta"]["frame_indices"] == [23, 22, 21] and item["words"] == ["two", "words"]
    assert item["video"].shape == (3, 3, 24, 80)
    assert item["video"][0, :, :6, -14:].min() > 200  # the marker, mirrored to the top right
    assert [row["reason"] for row in rejected(cli, tmp_path / "ds")] == ["bad_word"]


@needs_real
def test_real_videos_match_a_plain_decode(build, tmp_path):
    names = [
        "01_dog.mp4",
        "test.avi",
        "av1_video.mkv",
        "CogVideoX-LoRA.webm",
        "flipping_a_pancake.mkv",
    ]
    manifest = write_csv(tmp_path / "clips.csv", [(name, "x") for name in names])
    settings = {"transform": "none", "frames": "npy", "sampling": {"num_frames": 4, "stride": 11}}
    build(input=manifest, root=REAL / "videos", output=tmp_path / "ds", workers=2, **settings)

    for name, sample in by_source(tmp_path / "ds").items():
        wanted = meta(sample)["frame_indices"]
        with av.open(str(REAL / "videos" / name)) as container:
            frames = zip(range(wanted[-1] + 1), container.decode(video=0), strict=False)
            flags = av.video.reformatter.Interpolation
            precise = flags.BILINEAR | flags.ACCURATE_RND | flags.FULL_CHR_H_INT
            plain = [
                f.to_ndarray(format="rgb24", interpolation=precise)
                for i, f in frames
                if i in wanted
            ]
        assert np.abs(pictures(sample).astype(int) - plain).mean() < 0.5, name
