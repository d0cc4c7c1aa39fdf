"""Files as cameras, broadcasts and screen recorders write them."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import framecode
import numpy as np
import pytest
from PIL import Image

from clipkiln.errors import BadInput
from clipkiln.geometry import Geometry
from clipkiln.video.cutting import cut
from clipkiln.video.opening import open_source
from clipkiln.video.scaler import chain, scale
from clipkiln.video.stored import stored_frames

OPTIONS = {
    "libx265": {"x265-params": "log-level=none:pools=none", "preset": "ultrafast"},
    "mpeg2video": {"flags": "+low_delay"},  # or its decoder loses a frame at each new header
}


def write(path, pictures, codec="libx264", first=0, options=None, muxing=None, **settings):
    """Encodes arrays or frames at 25 fps, as frames `first` and on."""
    with av.open(str(path), "w", container_options=muxing) as container:
        stream = container.add_stream(codec, 25, OPTIONS.get(codec, {}) | (options or {}))
        frames = [
            av.VideoFrame.from_ndarray(p, "rgb24") if isinstance(p, np.ndarray) else p
            for p in pictures
        ]
        stream.height, stream.width = frames[0].height, frames[0].width
        for name, value in {"pix_fmt": "yuv420p", "thread_count": 1, **settings}.items():
            setattr(stream.codec_context, name, value)
        for number, frame in enumerate(frames, first):
            frame.pts, frame.time_base = number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def numbered(count, height=48, width=80, first=0):
    return [framecode.draw(first + number, width, height) for number in range(count)]


def joined(path, *parts):
    """Joins MPEG-TS files as `cat` does, and puts them in the container that `path` names."""
    whole = path.with_suffix(".ts")
    whole.write_bytes(b"".join(part.read_bytes() for part in parts))
    if path != whole:
        with av.open(str(whole)) as old, av.open(str(path), "w") as new:
            stream = new.add_stream_from_template(old.streams.video[0])
            for packet in old.demux(video=0):
                if packet.size:
                    packet.stream = stream
                    new.mux(packet)
    return path


def seen(source, indices):
    for index, frame in zip(indices, source.frames(indices), strict=True):
        yield scale(frame, (), Geometry(source.timeline.size_at(index)), "rgb24").to_ndarray()


@pytest.mark.parametrize(
    ("size", "weights"),
    [((720, 1280), "709"), ((1280, 720), "709"), ((536, 1280), "709"), ((640, 360), "601")],
)
def test_untagged_video_is_read_by_its_size(tmp_path, size, weights):
    red, blue = {"709": (0.2126, 0.0722), "601": (0.299, 0.114)}[weights]
    r, g, b = colour = np.array([40, 180, 60]) / 255
    y = red * r + (1 - red - blue) * g + blue * b
    levels = 16 + 219 * y, 128 + 112 * (b - y) / (1 - blue), 128 + 112 * (r - y) / (1 - red)
    frame = av.VideoFrame(size[1], size[0], "yuv420p")
    for plane, level in zip(frame.planes, levels, strict=True):
        plane.update(bytes([round(level)]) * plane.buffer_size)
    path = write(tmp_path / "a.mp4", [frame], options={"preset": "ultrafast"})
    with open_source(str(path)) as source:
        assert source.corrections == (("read as BT.709",) if weights == "709" else ())
        cut(source, np.arange(1), 25, str(tmp_path / "cut.mp4"))
        ((_, copied),) = stored_frames((tmp_path / "cut.mp4").read_bytes(), [0])
        for frame in (next(source.frames([0])), copied):
            pixel = scale(frame, (), Geometry(size).resize(8, 8), "rgb24").to_ndarray()[4, 4]
            assert np.abs(pixel - 255 * colour).max() <= 3


def combed_frames(count):
    """A bar that moves 4 pixels with each field, marked as top field first."""
    marking = chain("video_size=80x48:pix_fmt=rgb24", "setfield=tff")
    for number in range(count):
        picture = np.zeros((48, 80, 3), np.uint8)
        picture[::2, 8 * number : 8 * number + 16] = 255
        picture[1::2, 8 * number + 4 : 8 * number + 20] = 255
        marking.vpush(av.VideoFrame.from_ndarray(picture, "rgb24"))
        yield marking.vpull()


def combing(picture):
    return np.count_nonzero(np.abs(np.diff(picture[..., 1].astype(int), axis=0)) > 100)


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("libx264", "ts"), ("libx264", "mp4"), ("libx264", "mkv"), ("mpeg2video", "ts")],
)
def test_interlacing_that_begins_midway(tmp_path, codec, suffix):
    plain = write(tmp_path / "1.ts", numbered(6), codec, 10)
    combed = write(tmp_path / "2.ts", combed_frames(6), codec, 16, {"flags": "+ildct+low_delay"})
    with open_source(str(joined(tmp_path / f"a.{suffix}", plain, combed))) as source:
        assert source.corrections_of(np.arange(6)) == ()
        assert source.corrections_of(np.arange(4, 8)) == ("deinterlaced",)
        assert max(map(combing, seen(source, [7, 8, 10]))) < 20  # of 376 in the source
        assert [framecode.read_index(picture) for picture in seen(source, [0, 5])] == [0, 5]


def test_interlaced_frames_that_no_header_announced_are_deinterlaced_too(tmp_path, monkeypatch):
    monkeypatch.setattr("clipkiln.video.headers._PATTERNS", {})
    plain = write(tmp_path / "1.ts", numbered(6), first=10)
    combed = write(tmp_path / "2.ts", combed_frames(6), first=16, options={"flags": "+ildct"})
    with open_source(str(joined(tmp_path / "a.mkv", plain, combed))) as source:
        assert not source.probe.interlaced.any()
        _, *later = seen(source, [2, 7, 9])
        assert max(map(combing, later)) < 20


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("libx264", "ts"), ("libx264", "mp4"), ("libx265", "mkv"), ("mpeg2video", "ts")],
)
def test_each_frame_has_its_own_aspect(tmp_path, codec, suffix):
    parts = [
        write(tmp_path / "1.ts", numbered(5), codec, 10),
        write(tmp_path / "2.ts", numbered(5, 96, 160, 5), codec, 15),
        # x265 writes past its buffers for a picture that is only 48 pixels wide.
        write(tmp_path / "3.ts", numbered(5, 160, 96, 10), codec, 20),
        write(
            tmp_path / "4.ts",
            numbered(5, 48, 80, 15),
            codec,
            25,
            sample_aspect_ratio=Fraction(4, 5),
        ),
    ]
    with open_source(str(joined(tmp_path / f"a.{suffix}", *parts))) as source:
        sizes = [source.timeline.size_at(index) for index in range(20)]
        assert sizes == [(48, 80)] * 10 + [(160, 96)] * 5 + [(48, 64)] * 5
        indices = [0, 9, 10, 19]
        assert [framecode.read_index(picture) for picture in seen(source, indices)] == indices


def test_a_frame_folder_that_changes_its_aspect_is_rejected(tmp_path):
    for number, size in enumerate([(80, 48), (160, 96), (48, 80)]):
        Image.new("RGB", size).save(tmp_path / f"{number}.png")
    with open_source(str(tmp_path)) as source:
        assert len(list(source.frames([0, 1]))) == 2
        with pytest.raises(BadInput, match=r"2\.png is 80x48, but the first frame is 48x80"):
            list(source.frames([2]))


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("codec", ["vp8", "vp9"])
def test_a_webm_is_transparent_where_its_alpha_says(codec, decoder):
    """Each file has four frames of (200, 0, 0). The right half of the last two has alpha 0."""
    path = Path(__file__).parent / "data" / f"alpha_{codec}.webm"
    with open_source(str(path), decoder) as source:
        assert source.corrections == ("put on #ffffff",)
        for index, right in ((3, [255, 255, 255]), (1, [200, 0, 0])):
            (picture,) = seen(source, [index])
            assert np.abs(picture[16, [8, 56]] - [[200, 0, 0], right]).max() <= 6


@pytest.mark.parametrize(("profile", "compatibility"), [(5, 0), (8, 2)])
def test_dolby_vision_needs_a_picture_that_others_can_show(tmp_path, profile, compatibility):
    data = write(tmp_path / "a.mp4", numbered(6), "libx265", pix_fmt="yuv420p10le").read_bytes()
    record = struct.pack(">BBHB19x", 1, 0, profile << 9 | 1 << 3 | 5, compatibility << 4)
    box, grown = struct.pack(">I4s", 32, b"dvcC") + record, bytearray(data)
    at = data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"hev1"):
        at = data.index(name, at)
        grown[at - 4 : at] = (int.from_bytes(data[at - 4 : at]) + len(box)).to_bytes(4)
    at = data.index(b"hvcC", at) - 4
    (tmp_path / "a.mp4").write_bytes(grown[:at] + box + grown[at:])
    if profile == 5:
        with pytest.raises(BadInput, match="Dolby Vision profile 5"):
            open_source(str(tmp_path / "a.mp4"))
    else:
        with open_source(str(tmp_path / "a.mp4")) as source:
            assert len(source.timeline) == 6


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(("larger_count", "size"), [(2, (48, 80)), (12, (96, 160))])
def test_the_largest_stream_is_taken_unless_it_is_stills(tmp_path, suffix, larger_count, size):
    with av.open(str(path := tmp_path / f"a.{suffix}"), "w") as container:
        tracks = {
            container.add_stream("mpeg4", 25, height=96, width=160): numbered(
                larger_count, 96, 160
            ),
            container.add_stream("mpeg4", 25, height=48, width=80): numbered(24),
        }
        for stream, pictures in tracks.items():
            for frame in [*(av.VideoFrame.from_ndarray(p, "rgb24") for p in pictures), None]:
                container.mux(stream.encode(frame))
    with open_source(str(path)) as source:
        assert source.timeline.size == size


@pytest.mark.parametrize(
    ("codec", "name", "muxing"),
    [
        ("libx264", "a.ts", None),
        ("libx264", "a.m2ts", None),
        ("libx265", "a.ts", None),
        ("mpeg2video", "a.ts", None),
        ("libx264", "a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("libx264", "a.mkv", {"live": "1"}),
        ("libx264", "a.h264", None),
    ],
)
def test_a_recording_that_stops_in_mid_picture_loses_only_that_one(tmp_path, codec, name, muxing):
    noise = np.random.default_rng(0).integers(0, 256, (3, 48, 80, 3), np.uint8)
    path = write(tmp_path / name, [*numbered(9), *noise], codec, 0, {"bf": "0", "g": "9"}, muxing)
    with open_source(str(path)) as source:
        assert len(source.timeline) == 12
    with av.open(str(path)) as container:
        position = [packet.pos for packet in container.demux(video=0)][9]
    path.write_bytes(path.read_bytes()[: position + 3 * 188])
    with open_source(str(path)) as source:
        every = range(len(source.timeline))
        assert [framecode.read_index(picture) for picture in seen(source, every)] == list(range(9))


@pytest.mark.parametrize(("suffix", "b_frames"), [("mp4", "0"), ("mkv", "0"), ("mkv", "3")])
@pytest.mark.parametrize(("gap", "hold"), [(250, 1), (1, 100)])
def test_the_last_frame_has_its_own_length(tmp_path, suffix, b_frames, gap, hold):
    with av.open(str(path := tmp_path / f"a.{suffix}"), "w") as container:
        stream = container.add_stream("libx264", 25, {"bf": b_frames}, height=48, width=80)
        packets = []
        for pts in [*range(12), 11 + gap]:
            frame = av.VideoFrame.from_ndarray(numbered(1)[0], "rgb24")
            frame.pts = pts
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            packet.duration = hold if packet.pts == 11 + gap else 1
            container.mux(packet)
    with open_source(str(path)) as source:
        assert source.timeline.end_seconds == pytest.approx((11 + gap + hold) / 25, abs=0.002)
