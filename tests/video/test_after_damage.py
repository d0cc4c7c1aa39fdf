"""A decoder that has met a broken picture keeps some of it, and must not decode another."""

import random

import av
import numpy as np
import pytest
from helpers import write_frames

from clipkiln.errors import BadInput
from clipkiln.store import upgrade
from clipkiln.store.outcomes import ClipOutcome, Outcome, Place, StoredSample
from clipkiln.video.pyav import AvSource


def noisy_video(path, size=(96, 128)):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    picture = noise.repeat(2, axis=0).repeat(2, axis=1)
    pictures = [np.roll(picture, step, axis=1) for step in range(8)]
    return write_frames(path, pictures, gop=4, coder="cavlc")  # its errors come in mid-block


def planes(frames):
    return [frame.to_ndarray().tobytes() for frame in frames]


def plainly_decoded(path):
    with av.open(str(path)) as container:
        return planes(container.decode(video=0))


def damage(path, packet_number, seed):
    """Returns a copy with a few bytes changed inside one picture, beyond its headers."""
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[packet_number]
        data, draws = bytearray(path.read_bytes()), random.Random(seed)
        at = packet.pos + draws.randrange(packet.size // 4, packet.size - 8)
    data[at : at + 8] = draws.randbytes(8)
    (copy := path.with_stem("damaged")).write_bytes(data)
    return str(copy)


@pytest.mark.parametrize("in_memory", [True, False])
@pytest.mark.parametrize(("broken", "sound"), [(4, [0, 1, 2, 3]), (0, [4, 5, 6, 7])])
def test_sound_frames_stay_exact(tmp_path, monkeypatch, broken, sound, in_memory):
    if not in_memory:
        monkeypatch.setattr("clipkiln.video.packets._MOST_KEPT_BYTES", 0)
    path = noisy_video(tmp_path / "a.mp4")
    expected, noticed = plainly_decoded(path), 0
    for seed in range(25):
        with AvSource(damage(path, broken, seed)) as source:
            try:
                list(source.frames([broken]))
            except BadInput:
                noticed += 1
                assert planes(source.frames(sound)) == [expected[index] for index in sound]
    assert noticed > 10


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_probing_decodes_no_large_picture_and_leaves_no_trace(tmp_path, monkeypatch, suffix):
    decoded, decode = [], AvSource._decode

    def noting(source, packet):
        decoded.extend(frames := decode(source, packet))
        return frames

    monkeypatch.setattr(AvSource, "_decode", noting)
    for height in range(88, 104, 3):
        path = noisy_video(tmp_path / f"{height}.{suffix}", (height, 128))
        decoded.clear()
        with AvSource(str(path)) as source:
            assert not decoded and source.timeline.size == (2 * height, 256)
            assert planes(source.frames(range(8))) == plainly_decoded(path)


def test_no_frame_that_leans_on_a_later_broken_one_is_given(tmp_path):
    path = noisy_video(tmp_path / "a.mp4")
    with av.open(str(path)) as container:
        times = [packet.pts for packet in container.demux(video=0) if packet.size]
    assert times[0] < times[2] < times[1]  # the second packet is shown after the third
    expected, noticed = plainly_decoded(path), 0
    for seed in range(25):
        with AvSource(damage(path, 1, seed)) as source:
            try:
                list(source.frames(range(4)))
            except BadInput:
                noticed += 1
                assert planes(source.frames([0])) == expected[:1]
                for wanted in ([1], [1, 2], [1, 7]):
                    with pytest.raises(BadInput, match="damaged"):
                        next(source.frames(wanted))
    assert noticed > 10


def test_damage_in_a_frame_that_an_edit_list_hides_is_noticed(tmp_path):
    path, trimmed = noisy_video(tmp_path / "a.mp4"), tmp_path / "trimmed.mp4"
    expected, noticed = plainly_decoded(path), 0
    for seed in range(25):
        with av.open(damaged := damage(path, 0, seed)) as whole:
            is_noticed = next(whole.decode(video=0)).is_corrupt
        without_first_frame(damaged, trimmed)
        if is_noticed:
            noticed += 1
            with pytest.raises(BadInput, match="damaged"), AvSource(str(trimmed)) as source:
                next(source.frames([0]))
    without_first_frame(str(path), trimmed)
    with AvSource(str(trimmed)) as source:
        assert planes(source.frames(range(7))) == expected[1:]
    assert noticed > 10


def without_first_frame(path, target):
    options = {"avoid_negative_ts": "disabled", "use_editlist": "1"}
    with av.open(path) as source, av.open(str(target), "w", container_options=options) as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            packet.pts, packet.dts = packet.pts - packet.duration, packet.dts - packet.duration
            packet.stream = stream
            cut.mux(packet)


def test_an_upgrade_redoes_the_sound_clips_of_a_damaged_video_only():
    sample = StoredSample("s", {"f": ["mp4"]}, Place("shards/a.tar", 0, 1, 1))
    place = {"source": "a.mp4", "manifest": "m", "line": 1, "split": "train", "fingerprint": "f"}
    built = Outcome(key="a", clips=[ClipOutcome("c", (1, 1, 1), sample=sample)], **place)
    for reason, kept in (("damaged", None), ("bad_span", sample)):
        failed = Outcome(key="b", status="failed", reason=reason, **place)
        assert upgrade.upgraded_source([built, failed])[0].clips[0].sample == kept
