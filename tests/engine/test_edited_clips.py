"""What edits do to samples, and what a changed edit costs. Frames show their own numbers."""

import io
import shutil

import av
import framecode
import numpy as np
import pytest
from helpers import (
    by_source,
    meta,
    pictures,
    samples,
    shown_ids,
    write_csv,
    write_frames,
    write_video,
)

import clipkiln
from clipkiln.engine.compare import unchanged

HEADER = ("source", "start", "end", "drop", "caption", "crop")


@pytest.fixture
def edited(build, tmp_path):
    """Writes the dataset's edits and builds it: with settings the first time, and then without."""

    def edited(rows, **settings):
        (tmp_path / "ds").mkdir(exist_ok=True)
        write_csv(tmp_path / "ds" / "edits.csv", [(*row, "", "")[:6] for row in rows], HEADER)
        if (tmp_path / "ds" / "index.json").exists():
            return build(None, output=tmp_path / "ds", workers=1, **settings)
        return build(input=tmp_path / "in", output=tmp_path / "ds", transform="none", **settings)

    return edited


@pytest.fixture
def without_workers(monkeypatch):
    """Calls a function, and fails if that opens a video."""

    def call(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr("clipkiln.flows.launch.prefect_api", None)
            return function(*arguments)

    return call


def clip_ids(dataset):
    return sorted(map(shown_ids, samples(dataset).values()))


def runs(*spans):
    return [list(range(*span)) for span in spans]


def test_a_drop_cuts_time_out_and_costs_only_its_clips(edited, without_workers, tmp_path):
    write_video(tmp_path / "in" / "a.mp4", 32, fps=8, gop=8)
    ds, trim, whole = tmp_path / "ds", ("a.mp4", 0.25, 0.3, "yes"), ("a.mp4", 2, 3, "yes")
    edited([trim], sampling={"name": "tile", "num_frames": 8, "short": "keep"})
    assert clip_ids(ds) == runs((3, 8), (8, 16), (16, 24), (24, 32))

    without_workers(edited, [trim, whole, ("a.mp4", 0, 1, "", "typed")])
    assert clip_ids(ds) == runs((3, 8), (8, 16), (24, 32))
    assert [shown_ids(s)[0] for s in samples(ds).values() if s["txt"] == b"typed"] == [3]
    assert edited([trim])["decoded_frames"] == 8
    assert edited([])["decoded_frames"] == 8
    assert clip_ids(ds) == runs((0, 8), (8, 16), (16, 24), (24, 32))


def test_a_crop_changes_one_clip_and_copied_packets_hide_nothing(edited, tmp_path):
    write_video(tmp_path / "in" / "a.mp4", 32, fps=8, gop=16)
    edited([], sampling={"name": "tile", "num_frames": 8}, frames="copy")
    edited([("a.mp4", 0, 1, "yes"), ("a.mp4", 3, 4, "", "", "0.25 0 1 0.5")])
    stored = {meta(s)["frame_indices"][0]: s for s in samples(tmp_path / "ds").values()}
    assert sorted(stored) == [8, 16, 24]
    with av.open(io.BytesIO(stored[8]["mp4"]), options={"ignore_editlist": "1"}) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert list(map(framecode.read_index, frames)) == list(range(8, 16))
    assert pictures(stored[16]).shape == (8, 48, 80, 3)
    expected = framecode.draw(24, 80, 48)[:24, 20:]
    assert np.abs(pictures(stored[24])[0].astype(int) - expected).mean() < 6


def test_sound_that_outlasts_a_clip_is_silent_where_it_is_dropped(edited, tmp_path):
    """Frames 0 and 4 play for a second, but the drop begins at 0.75 s."""
    silent = write_frames(tmp_path / "silent.mp4", np.zeros((8, 32, 32, 3), np.uint8), fps=8)
    (tmp_path / "in").mkdir()
    with av.open(silent) as source, av.open(tmp_path / "in" / "a.mov", "w") as target:
        video = target.add_stream_from_template(source.streams.video[0])
        audio = target.add_stream("pcm_s16le", 8000, layout="mono")
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = video
            target.mux(packet)
        sound = av.AudioFrame.from_ndarray(np.full((1, 8000), 9000, np.int16), "s16", "mono")
        sound.sample_rate = 8000
        target.mux(audio.encode(sound))
    sampling = {"name": "window", "num_frames": 2, "stride": 4, "start": "first"}
    audio = {"store": True, "rate": 8000, "channels": 1}
    edited([("a.mov", 0.75, "", "yes")], sampling=sampling, audio=audio)
    (sample,) = samples(tmp_path / "ds").values()
    flac = next(data for suffix, data in sample.items() if suffix.endswith("flac"))
    with av.open(io.BytesIO(flac)) as container:
        heard = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert len(heard) == 8000 and set(heard[:6000]) == {9000} and not heard[6050:].any()


def test_edits_follow_their_videos(edited, tmp_path, monkeypatch):
    folder, ds = tmp_path / "in", tmp_path / "ds"
    for number, name in enumerate(["private", "typed", "plain"]):
        write_video(folder / f"{name}.mp4", 4, first_id=100 * number)
    shutil.copy(folder / "private.mp4", folder / "copy.mp4")
    rows = [(folder / "private.mp4", "", "", "yes"), ("typed.mp4", "", "", "", "mine")]

    def captions():
        return {source: sample["txt"].decode() for source, sample in by_source(ds).items()}

    edited(rows, sampling__num_frames=4)
    assert captions() == {"typed.mp4": "mine", "plain.mp4": ""}
    with monkeypatch.context() as patch:
        patch.setattr(unchanged, "to_record", None)  # no row is compared by itself
        edited(rows)

    shutil.rmtree(ds / "state")
    (folder / "copy.mp4").unlink()
    (folder / "private.mp4").rename(folder / "moved.mp4")
    (folder / "plain.mp4").rename(folder / "private.mp4")
    (folder / "typed.mp4").rename(folder / "renamed.mp4")
    write_video(folder / "typed.mp4", 4, first_id=300)
    edited(rows)
    assert captions() == {"renamed.mp4": "mine", "private.mp4": "", "typed.mp4": ""}

    # A video that is encoded again keeps its edits, and a copy takes no caption.
    shutil.copy(folder / "renamed.mp4", folder / "twin.mp4")
    write_video(folder / "plain.mp4", 4, first_id=400)
    edited(rows := [*rows, ("plain.mp4", "", "", "yes")])
    write_video(folder / "plain.mp4", 5, first_id=400)
    edited(rows)
    assert captions() == {"renamed.mp4": "mine", "private.mp4": "", "typed.mp4": "", "twin.mp4": ""}


def test_an_export_applies_pending_edits_or_is_refused(edited, tmp_path):
    for number in range(2):
        write_video(tmp_path / "in" / f"{number}.mp4", 4, first_id=number)
    edited([], sampling__num_frames=4)
    ds, out = tmp_path / "ds", tmp_path / "out"
    write_csv(ds / "edits.csv", [("0.mp4", "yes")], ("source", "drop"))
    (tmp_path / "in").rename(tmp_path / "away")
    with pytest.raises(clipkiln.ClipkilnError, match="must be applied first"):
        clipkiln.export(ds, out, "folder")
    assert not out.exists()

    (tmp_path / "away").rename(tmp_path / "in")
    clipkiln.export(ds, out, "folder")
    assert [path.name[0] for path in out.rglob("*.mp4")] == ["1"]
    (tmp_path / "in").rename(tmp_path / "away")
    assert clipkiln.export(ds, out, "folder")["version"] == 2  # nothing is pending any more


def test_a_bucket_keeps_its_edits(s3, bucket, build, tmp_path):
    for number in range(2):
        write_video(tmp_path / "in" / f"{number}.mp4", 4, first_id=number)
    build(input=tmp_path / "in", output=f"{bucket}/ds", sampling__num_frames=4, transform="none")
    s3.pipe(f"{bucket}/ds/edits.csv", b"source,drop\n0.mp4,yes\n")
    clipkiln.export(f"{bucket}/ds", tmp_path / "out", "folder")
    assert [path.name[0] for path in (tmp_path / "out").rglob("*.mp4")] == ["1"]
