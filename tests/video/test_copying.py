"""frames=copy: clips that hold their sources' own packets."""

import io
import json
import random
import shutil
import subprocess

import av
import framecode
import numpy as np
import pytest
from helpers import by_source, meta, pictures, rejected, samples, shown_ids, write_csv, write_video
from places import AWKWARD
from sounds import offset_ms, write_with_sound

import clipkiln
from clipkiln.errors import BadInput, ClipkilnError, UsageError
from clipkiln.video.cutting import Uncuttable, cut
from clipkiln.video.opening import open_source
from clipkiln.video.stored import stored_frames

EXPECTED = json.loads((AWKWARD / "expected.json").read_text())
CUTTABLE = [
    *("h264_bframes.mp4", "h264_open_gop.mp4", "h264_10bit.mp4", "edit_list.mp4", "vfr.mkv"),
    *("h264.ts", "hevc.mp4", "start_10s.mp4", "full_range.webm", "odd_420.webm"),
]
ENCODED = {
    "anamorphic.mp4": "pixels not square",
    "h264_bframes.avi": "unreliable timestamps",
    "hdr_pq.mp4": "HDR",
    "interlaced.mp4": "interlaced",
    "mpeg4.avi": "codec mpeg4",
    "rotate_90.mp4": "rotated or mirrored",
    "size_change.ts": "format changes midway",
}


def cuts_of(path, out, count):
    """Yields the span of each of some random clips, once it is cut to `out`."""
    draws = random.Random(path.name)
    with open_source(str(path)) as source:
        for _ in range(count):
            start = draws.randrange(min(len(source.timeline), 72))
            frames = np.arange(start, min(start + draws.randint(1, 20), len(source.timeline)))
            cut(source, frames, source.timeline.playing_rate(frames), str(out))
            yield slice(start, start + len(frames))


@pytest.mark.parametrize("name", CUTTABLE)
def test_a_plain_decoder_and_ours_show_just_the_clip(tmp_path, name):
    with av.open(str(AWKWARD / name)) as container:
        every = np.stack([one.to_ndarray(format="rgb24") for one in container.decode(video=0)])
    for span in cuts_of(AWKWARD / name, tmp_path / "cut.mp4", 6):
        mp4 = (tmp_path / "cut.mp4").read_bytes()
        assert np.array_equal(pictures({"mp4": mp4}), every[span])
        for position in (0, len(every[span]) - 1):
            ((_, frame),) = stored_frames(mp4, [position])
            assert np.array_equal(frame.to_ndarray(format="rgb24"), every[span][position])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
@pytest.mark.parametrize("name", CUTTABLE)
def test_the_ffmpeg_program_shows_just_the_clip(tmp_path, name):
    def digests(path):
        words = ["ffmpeg", "-i", path, "-an", "-vsync", "passthrough", "-f", "framemd5", "-"]
        lines = subprocess.run(words, capture_output=True, text=True).stdout.splitlines()
        return [line.split()[-1] for line in lines if not line.startswith("#")]

    every = digests(AWKWARD / name)
    assert len(every) == EXPECTED[name]["frames"]
    for span in cuts_of(AWKWARD / name, tmp_path / "cut.mp4", 4):
        assert digests(tmp_path / "cut.mp4") == every[span]


def test_av1_is_cut_only_where_nothing_must_be_hidden(tmp_path):
    with open_source(str(AWKWARD / "av1.mp4")) as source:
        cut(source, np.arange(5), 24, str(tmp_path / "cut.mp4"))
        assert shown_ids({"mp4": (tmp_path / "cut.mp4").read_bytes()}) == [0, 1, 2, 3, 4]
        with pytest.raises(Uncuttable, match="AV1 between key frames"):
            cut(source, np.arange(1, 5), 24, str(tmp_path / "cut.mp4"))


def test_a_build_copies_what_it_can_encodes_the_rest_and_rejects_damage(cli, tmp_path):
    bad = {"damaged_packets.mp4": "damaged", "damaged_picture.mp4": "damaged"}
    bad["truncated.mkv"] = "truncated"
    names = ["h264_open_gop.mp4", "vp9.webm", *ENCODED, *bad]
    manifest = write_csv(tmp_path / "clips.csv", [(AWKWARD / name, "x") for name in names])
    words = [f"input={manifest}", f"output={tmp_path / 'ds'}", "text.tokenizer=null", "workers=1"]
    _, out, _ = cli(
        "build", *words, "frames=copy", "sampling=all", "transform=none", "max_failed=1"
    )

    causes = ", ".join(f"{cause} (1)" for cause in sorted(ENCODED.values()))
    assert f"Encoded 7 clips that could not be copied: {causes}." in out
    failures = rejected(cli, tmp_path / "ds")
    assert {row["source"].rpartition("/")[2]: row["reason"] for row in failures} == bad
    for sample in clipkiln.Dataset(tmp_path / "ds", normalize=False):
        facts = EXPECTED[sample["meta"]["source"].rpartition("/")[2]]
        frames = sample["video"].permute(0, 2, 3, 1).numpy()
        assert frames.shape == (facts["frames"], facts["height"], facts["width"], 3)
        ids = facts["ids"] or list(range(facts["frames"]))
        assert [framecode.read_index(frame) for frame in frames[::7]] == ids[::7]


def test_transforms_run_on_reading_and_a_change_of_them_keeps_the_clips(build, tmp_path):
    write_with_sound(tmp_path / "a.mp4")
    settings = {
        "input": write_csv(tmp_path / "clips.csv", [("a.mp4", "x")]),
        "sampling": {"name": "tile", "num_frames": 29},
        "audio.store": True,
    }
    dataset = tmp_path / "ds"
    counts = build(output=dataset, frames="copy", transform__size=32, **settings)
    assert (counts["samples"], counts["decoded_frames"]) == (2, 0)
    before = {key: one["mp4"] for key, one in samples(dataset).items()}
    assert [one["video"].shape for one in clipkiln.Dataset(dataset)] == [(29, 3, 32, 32)] * 2

    build(None, output=dataset, transform__size=16, workers=1)
    assert {key: one["mp4"] for key, one in samples(dataset).items()} == before
    (batch,) = clipkiln.Loader(clipkiln.Dataset(dataset), batch_size=2, num_workers=0)
    assert batch["video"].shape == (2, 29, 3, 16, 16)
    for sound, described in zip(batch["audio"], batch["meta"], strict=True):
        assert offset_ms(sound[0, :4800], 48000, described["pts_seconds"][0]) < 2


def test_exports_encode_only_what_their_trainer_would_misread(build, tmp_path):
    write_video(tmp_path / "whole.mp4", 9)
    write_video(tmp_path / "part.mp4", 15, first_id=100)
    manifest = write_csv(tmp_path / "clips.csv", [("whole.mp4", "x"), ("part.mp4", "y")])
    sampling = {"num_frames": 9, "start": "center"}
    build(input=manifest, output=tmp_path / "ds", frames="copy", sampling=sampling)
    stored = by_source(tmp_path / "ds")

    def exported(format, name):
        clipkiln.export(tmp_path / "ds", tmp_path / format, format)
        return next((tmp_path / format).rglob(f"{name}-*.mp4")).read_bytes()

    assert exported("musubi", "part") == stored["part.mp4"]["mp4"]
    assert exported("folder", "whole") == stored["whole.mp4"]["mp4"]
    encoded = exported("folder", "part")
    assert shown_ids({"mp4": encoded}) == list(range(103, 112))
    with av.open(io.BytesIO(encoded)) as container:
        assert container.streams.video[0].frames == 9


def test_damage_that_only_decoding_shows_is_named_on_reading(build, cli, tmp_path):
    path = write_video(tmp_path / "a.mp4", 24, size=(96, 160), gop=100)
    with av.open(str(path)) as container:
        hidden = list(container.demux(video=0))[1]
        middle, data = hidden.pos + hidden.size // 2, bytearray(path.read_bytes())
    data[middle : middle + 16] = bytes(range(240, 256))
    path.write_bytes(data)
    with open_source(str(path)) as source, pytest.raises(BadInput, match="decodes with errors"):
        list(source.frames([12]))
    manifest = write_csv(tmp_path / "clips.csv", [("a.mp4", "x")])
    sampling = {"num_frames": 5, "start": "center"}
    build(input=manifest, output=tmp_path / "ds", frames="copy", sampling=sampling)
    assert meta(by_source(tmp_path / "ds")["a.mp4"])["frame_indices"][0] == 9

    status, out, errors = cli("verify", tmp_path / "ds", "--decode")
    assert status == 1 and "copied from a.mp4" in out + errors
    with pytest.raises(ClipkilnError, match=r"from a\.mp4 .* it is damaged"):
        clipkiln.Dataset(tmp_path / "ds")[0]
    with pytest.raises(ClipkilnError, match=r"a\.mp4 cannot be exported: it is damaged"):
        clipkiln.export(tmp_path / "ds", tmp_path / "out", "folder")


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"sampling.stride": 2}, "sampling.stride=1"),
        ({"recipe": "wan"}, "sampling.fps=null"),
        ({"recipe": "kinetics", "mode": "valid"}, "sampling=window"),
        ({"transform": ["remove_borders"]}, "RemoveBorders must run while building"),
    ],
)
def test_settings_that_need_decoding_are_refused(build, tmp_path, settings, remedy):
    manifest = write_csv(tmp_path / "clips.csv", [("a.mp4", "x")])
    with pytest.raises(UsageError, match=remedy):
        build(input=manifest, output=tmp_path / "ds", frames="copy", **settings)
