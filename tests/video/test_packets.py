"""What is read of a short video stays in memory; a long one is read from the file again."""

import gc
import json
import random
import weakref

import av
import framecode
import pytest
from helpers import write_video
from places import AWKWARD

from clipkiln.geometry import Geometry
from clipkiln.video.opening import open_source
from clipkiln.video.pyav import AvSource
from clipkiln.video.scaler import scale

EXPECTED = json.loads((AWKWARD / "expected.json").read_text())


def shown(source, indices):
    geometry = Geometry(source.timeline.size)
    frames = (scale(f, source.orientation, geometry, "rgb24") for f in source.frames(indices))
    return [framecode.read_index(frame.to_ndarray()) for frame in frames]


@pytest.mark.parametrize("name", [name for name, facts in EXPECTED.items() if not facts["reject"]])
def test_seeking_in_the_file_is_exact(name, monkeypatch):
    monkeypatch.setattr("clipkiln.video.packets._MOST_KEPT_BYTES", 0)
    monkeypatch.setattr("clipkiln.video.pyav._MOST_COUNTED_BYTES", 500_000)
    ids = EXPECTED[name]["ids"] or range(EXPECTED[name]["frames"])
    draws = random.Random(name)
    with AvSource(str(AWKWARD / name)) as source:
        assert source.packets.kept is None
        if source.timed:
            monkeypatch.setattr(source, "_decode_all", None)  # the slow way would hide bad seeks
        for count in (1, 2, 3, 4, 1, 2, 3, 4, len(ids)):
            indices = sorted(draws.sample(range(len(ids)), min(len(ids), count)))
            assert shown(source, indices) == [ids[i] for i in indices]


def test_codec_parameters_that_change_midway(tmp_path):
    parts = [
        write_video(tmp_path / "first.mp4", frames=36),
        write_video(tmp_path / "second.mp4", frames=36, first_id=36, size=(96, 160)),
    ]
    with av.open(str(tmp_path / "joined.mp4"), "w") as joined:
        for number, part in enumerate(parts):
            with av.open(str(part)) as container:
                own = container.streams.video[0]
                if not number:
                    stream = joined.add_stream_from_template(own)
                for position, packet in enumerate(p for p in container.demux(own) if p.size):
                    packet.pts += number * own.duration
                    packet.dts += number * own.duration
                    if number and not position:
                        header = own.codec_context.extradata
                        kind = av.packet.packet_sidedata_type_from_literal("new_extradata")
                        change = av.packet.PacketSideData(kind, len(header))
                        change.update(header)
                        packet.set_sidedata(change)
                    packet.stream = stream
                    joined.mux(packet)

    with open_source(str(tmp_path / "joined.mp4")) as source:
        for indices in ([65], [14], [3, 50], [0, 71]):
            assert shown(source, indices) == indices


def test_a_short_avi_is_decoded_once(monkeypatch):
    with open_source(str(AWKWARD / "mpeg4_bframes.avi")) as source:
        assert not source.timed
        monkeypatch.setattr(source, "_decode", None)
        assert shown(source, [0, 17, 71]) == [0, 17, 71]


def test_a_closed_source_is_freed_without_a_collection():
    gc.disable()
    try:
        with open_source(str(AWKWARD / "h264_bframes.mp4")) as source:
            assert shown(source, [30]) == [30]
        closed = weakref.ref(source)
        del source
        assert closed() is None
    finally:
        gc.enable()
