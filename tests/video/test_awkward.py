"""Every awkward file, through whole builds, against what its pictures say they are."""

import importlib.util
import json
import random

import framecode
import numpy as np
import pytest
from helpers import meta, pictures, rejected, samples, write_csv
from places import AWKWARD

from clipkiln.errors import BadInput
from clipkiln.geometry import Geometry
from clipkiln.video.opening import open_source
from clipkiln.video.pyav import AvSource
from clipkiln.video.scaler import scale

EXPECTED = json.loads((AWKWARD / "expected.json").read_text())
VALID = {name: facts for name, facts in EXPECTED.items() if not facts["reject"]}
REASONS = {
    "audio_only.mp4": "no_video_stream",
    "audio_with_cover.mp4": "no_video_stream",
    "truncated_faststart.mp4": "truncated",
    "truncated_no_moov.mp4": "truncated",
    "truncated.mkv": "truncated",
    "empty.mp4": "empty_file",
    "html.mp4": "not_a_video",
    "damaged_packets.mp4": "damaged",
    "damaged_picture.mp4": "damaged",
}
NO_DECORD = pytest.mark.skipif(not importlib.util.find_spec("decord"), reason="decord has no wheel")
DECODERS = ["pyav", pytest.param("decord", marks=NO_DECORD)]


def check_sample(sample, colour_tolerance):
    described = meta(sample)
    facts, indices = VALID[described["source"]], described["frame_indices"]
    frames = pictures(sample)
    ids = facts["ids"] or range(facts["frames"])
    assert [framecode.read_index(frame) for frame in frames] == [ids[i] for i in indices], facts
    assert described["original_size"] == [facts["height"], facts["width"]]
    times = np.array(facts["times"] or np.arange(facts["frames"]) / 24)
    assert described["pts_seconds"] == pytest.approx(times[indices], abs=0.01)
    if facts["colour"] == "sdr":
        assert max(map(framecode.colour_error, frames)) <= colour_tolerance, described["source"]
    assert described["colour"] == "sdr"
    return described, frames


@pytest.fixture
def manifest(tmp_path):
    return write_csv(tmp_path / "all.csv", [(name, "a caption") for name in EXPECTED])


@pytest.mark.parametrize("decoder", DECODERS)
def test_every_frame_of_every_file(build, cli, manifest, tmp_path, decoder):
    settings = {"sampling": "all", "transform": "none", "frames": "npy", "decoder": decoder}
    result = build(
        input=manifest, root=AWKWARD, output=tmp_path / "ds", max_failed=1, workers=2, **settings
    )

    assert result["records"]["built"] == len(VALID) == 44
    for sample in samples(tmp_path / "ds").values():
        described, frames = check_sample(sample, 6)
        facts = VALID[described["source"]]
        assert frames.shape == (facts["frames"], facts["height"], facts["width"], 3)
    assert {row["source"]: row["reason"] for row in rejected(cli, tmp_path / "ds")} == REASONS


@pytest.mark.parametrize(
    "settings",
    [
        {"sampling": {"name": "window", "num_frames": 5, "stride": 7}, "frames": "mp4"},
        {"sampling": {"name": "tile", "num_frames": 3, "fps": 2.5}, "frames": "jpg"},
        {"sampling": {"name": "segments", "start": "random"}, "frames": "png", "engine": "torch"},
        pytest.param(
            {"sampling": "segments", "frames": "mp4", "decoder": "decord"}, marks=NO_DECORD
        ),
    ],
)
def test_sparse_samplers_in_each_format(build, tmp_path, settings):
    manifest = write_csv(tmp_path / "valid.csv", [(name, "a caption") for name in VALID])
    transform = {"name": "resize", "size": [96, 160]}
    build(
        input=manifest,
        root=AWKWARD,
        output=tmp_path / "ds",
        transform=transform,
        workers=2,
        **settings,
    )

    sources = {check_sample(sample, 8)[0]["source"] for sample in samples(tmp_path / "ds").values()}
    assert sources >= VALID.keys() - {"one_frame.mp4"}


@pytest.mark.parametrize("name", VALID)
def test_random_reads_need_no_second_try(name, monkeypatch):
    ids = VALID[name]["ids"] or range(VALID[name]["frames"])
    draws = random.Random(name)
    with AvSource(str(AWKWARD / name)) as source:
        if source.timed:
            monkeypatch.setattr(source, "_decode_all", None)  # the slow way would hide bad seeks
        geometry = Geometry(source.timeline.size)
        for _ in range(12):
            indices = sorted(draws.sample(range(len(ids)), min(len(ids), draws.randint(1, 4))))
            frames = (
                scale(f, source.orientation, geometry, "rgb24") for f in source.frames(indices)
            )
            assert [framecode.read_index(f.to_ndarray()) for f in frames] == [
                ids[i] for i in indices
            ]


@NO_DECORD
def test_the_summary_counts_files_that_decord_would_misread(cli, tmp_path):
    names = ["h264_plain.mp4", "vp9.webm", "h264_open_gop.mp4", "edit_list.mp4", "hdr_pq.mp4"]
    manifest = write_csv(tmp_path / "clips.csv", [(AWKWARD / name, "x") for name in names])
    words = [f"input={manifest}", f"output={tmp_path / 'ds'}", "text.tokenizer=null"]
    _, out, _ = cli("build", *words, "decoder=decord", "transform.size=32", "hdr=keep")
    assert "3 files that decord would misread" in out
    assert "1 sample is HDR" in out


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile real.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\nreal.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("suffix", ["mp4", "m3u8"])
def test_a_playlist_opens_no_other_file(tmp_path, text, suffix):
    (tmp_path / "real.mp4").write_bytes((AWKWARD / "h264_plain.mp4").read_bytes())
    (tmp_path / "real.ts").write_bytes((AWKWARD / "h264.ts").read_bytes())
    (tmp_path / f"posing.{suffix}").write_text(text)
    with pytest.raises(BadInput, match="it is a playlist"):
        open_source(str(tmp_path / f"posing.{suffix}"))


def test_a_huge_frame_is_refused_before_decoding(tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 Ip A1:1 C420\nFRAME\n")
    with pytest.raises(BadInput, match="16000x16000, and the limit"):
        open_source(str(tmp_path / "huge.y4m"))
