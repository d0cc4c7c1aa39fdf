import io

import av
import numpy as np
import psutil
import pytest
from sounds import offset_ms, write_with_sound

from clipkiln.audio import track
from clipkiln.errors import BadInput
from clipkiln.fields.audio import Audio, AudioSettings
from clipkiln.geometry import Geometry
from clipkiln.records import Record
from clipkiln.video.container import open_container
from clipkiln.video.opening import open_source
from clipkiln.video.plans import ClipPlan

UNEVEN = np.cumsum([0, *np.resize([1, 3, 1, 2], 40)]) / 24


def cut(path, frames, fps=24, rate=8000, channels=1):
    """Returns the stored sound as (C, S), and whether the clip is said to have any."""
    with open_source(str(path)) as source:
        plan = ClipPlan("", Record(source="", path=""), np.array(frames), [], Geometry((1, 1)), fps)
        members = Audio(AudioSettings(True, rate, channels), False).encode(plan, source, {})
    with av.open(io.BytesIO(members["audio.flac"])) as container:
        assert (container.streams[0].rate, container.streams[0].channels) == (rate, channels)
        sound = np.concatenate([frame.to_ndarray()[0] for frame in container.decode()])
    return sound.reshape(-1, channels).T / 2**15, members["has_audio.json"] == b"true"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("surround.mp4", {"layout": "5.1", "rate": 44100}),
        ("late.mp4", {"origin": 10}),
        ("edit_list.mp4", {"origin": -0.5}),
        ("early_sound.mp4", {"origin": 1, "heard": [(-0.7, 3)]}),
        ("uneven.mp4", {"times": UNEVEN}),
        ("plain.mkv", {"rate": 44100}),
        ("late.mkv", {"origin": 10, "codec": "flac"}),
        ("uneven.mkv", {"times": UNEVEN, "codec": "pcm_s24le", "layout": "mono"}),
        ("opus.mkv", {"codec": "libopus"}),
        ("opus.mp4", {"codec": "libopus"}),
        ("plain.ts", {"origin": 1.4}),
        ("ac3.ts", {"origin": 5000, "codec": "ac3", "layout": "5.1(side)"}),
        ("mp3.ts", {"origin": 1.4, "codec": "mp3", "rate": 44100}),
    ],
)
def test_sound_is_within_2_ms_of_the_frames(tmp_path, name, options):
    path = write_with_sound(tmp_path / name, **options)
    times = options.get("times", np.arange(72) / 24)
    hidden = 12 if name == "edit_list.mp4" else 0
    for first in (0, 7, 29):
        sound, heard = cut(path, range(first, first + 12))
        assert heard and sound.shape == (1, 4000)
        for part in (0, 3600):
            start = times[first + hidden] + part / 8000
            assert offset_ms(sound[0, part : part + 400], 8000, start) <= 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_late_starts_gaps_and_short_tails_are_silence(tmp_path, suffix):
    path = write_with_sound(tmp_path / f"a.{suffix}", heard=[(0.5, 1), (1.5, 2.2)], origin=2)
    (sound,), heard = cut(path, range(72))
    assert heard and len(sound) == 24000
    for start, end in [(0, 0.45), (1.05, 1.45), (2.3, 3)]:
        assert not sound[int(start * 8000) : int(end * 8000)].any()
    for start in (0.6, 1.6):
        assert offset_ms(sound[int(start * 8000) :][:2000], 8000, start) <= 2
    tail, heard = cut(path, range(60, 72))
    assert not heard and not tail.any()


def test_sound_loops_with_the_frames_and_padding_is_silent(tmp_path):
    path = write_with_sound(tmp_path / "a.mp4")
    (looped,), _ = cut(path, [*range(24, 36), *range(24, 30)])
    assert len(looped) == 6000 and offset_ms(looped[4000:], 8000, 1) < 0.2
    (padded,), _ = cut(path, [*range(24, 36), *[35] * 6])
    assert offset_ms(padded[3600:4000], 8000, 1.45) < 0.2 and not padded[4000:].any()


@pytest.mark.parametrize("channels", range(1, 9))
def test_any_rate_and_channel_count(tmp_path, channels):
    path = write_with_sound(tmp_path / "a.mp4", times=np.arange(8) / 24, heard=[(0, 0.4)])
    sound, _ = cut(path, [1, 3, 5], fps=12, rate=11025, channels=channels)
    assert sound.shape == (channels, 2756) and offset_ms(sound[0], 11025, 1 / 24) < 0.2


def test_damaged_sound_fails_only_the_clips_that_hear_it(tmp_path):
    path = write_with_sound(tmp_path / "a.mp4")
    with av.open(str(path)) as container:
        place, size = [(packet.pos, packet.size) for packet in container.demux(audio=0)][100]
    with open(path, "r+b") as file:
        file.seek(place)
        file.write(b"\x5f" * size)
    assert cut(path, range(12))[1]
    with pytest.raises(BadInput, match=r"its sound before 2\.1\d s is invalid"):
        cut(path, range(48, 60))


def test_timestamps_that_wobble_leave_the_sound_unbroken(tmp_path):
    steady = write_with_sound(tmp_path / "steady.mkv", "libopus")
    wobbly = write_with_sound(tmp_path / "wobbly.mkv", "libopus", wobble=0.009)
    (expected,), (sound,) = cut(steady, range(72))[0], cut(wobbly, range(72))[0]
    shifts = range(-40, 41)
    assert min(np.abs(np.roll(sound, s) - expected)[400:-400].max() for s in shifts) < 1e-3


def test_one_lost_packet_is_a_gap_and_moves_nothing(tmp_path):
    path = write_with_sound(tmp_path / "a.mkv", heard=[(0, 1), (1.02, 3)])
    (sound,), _ = cut(path, range(72))
    assert max(offset_ms(sound[at * 4000 :][:800], 8000, at / 2) for at in (1, 3, 5)) <= 2


@pytest.mark.parametrize(("own", "fps"), [(24 / 1.001, 24), (24, 24 / 1.001)])
def test_sound_is_fitted_to_frames_that_go_one_for_one(tmp_path, own, fps):
    path = write_with_sound(
        tmp_path / "a.mp4", rate=8000, layout="mono", times=np.arange(145) / own, heard=[(0, 6.1)]
    )
    (sound,), _ = cut(path, range(144), fps)
    for frame in (0, 70, 140):
        assert offset_ms(sound[round(frame / fps * 8000) :][:400], 8000, frame / own) < 0.5


@pytest.mark.parametrize(
    ("languages", "expected"), [(("und", "und"), [400, 1200]), (("eng", "fra"), [400, 400])]
)
def test_mono_tracks_are_left_and_right_unless_they_are_languages(tmp_path, languages, expected):
    with av.open(str(path := tmp_path / "a.mov"), "w") as container:
        video = container.add_stream("mpeg4", 24, height=16, width=16)
        tracks = [container.add_stream("pcm_s16le", 8000, layout="mono") for _ in range(4)]
        for stream, language in zip(tracks, languages * 2, strict=True):
            stream.metadata["language"] = language
        for frame in [*(av.VideoFrame(16, 16, "yuv420p") for _ in range(24)), None]:
            container.mux(video.encode(frame))
        for stream, hertz in zip(tracks, (400, 1200, 0, 0), strict=True):
            wave = 9000 * np.sin(2 * np.pi * hertz * np.arange(8000)[None] / 8000)
            frame = av.AudioFrame.from_ndarray(wave.astype(np.int16), "s16", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux(stream.encode(frame) + stream.encode(None))
    sound, _ = cut(path, range(24), channels=2)
    assert np.abs(np.fft.rfft(sound)).argmax(axis=1).tolist() == expected


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.ts", "ac3")]
)
def test_clips_share_one_opening_and_sound_as_they_do_alone(tmp_path, monkeypatch, name, codec):
    path = str(write_with_sound(tmp_path / name, codec))

    def sound_at(source, seconds):
        sound = np.zeros((4000, 2), np.int16)
        assert track.fill_from_source(source, 48000, sound, seconds)
        return sound

    starts, opened = (2.5, 1.2, 2.0, 1.2), []
    with monkeypatch.context() as patch, open_source(path) as source:
        patch.setattr(track, "can_copy", lambda stream: False)  # each clip opens the file anew
        alone = [sound_at(source, seconds) for seconds in starts]

    def noting(path):
        opened.append(open_container(path))
        return opened[-1]

    monkeypatch.setattr(track, "open_container", noting)
    with open_source(path) as source:
        np.testing.assert_array_equal([sound_at(source, seconds) for seconds in starts], alone)
    assert len(opened) == 1
    del source
    assert path not in [file.path for file in psutil.Process().open_files()]
